# Test-only programs, built from the pure source files.  Run this in an empty
# directory: make -f PATH/t/support/Makefile [fuzz]

here := $(dir $(firstword $(MAKEFILE_LIST)))
source := $(here)../../src
vpath %.c $(here) $(source)/page $(source)/state $(source)/io

MODULE_big = properties
OBJS = properties.o sample.o checksum.o rules.o structure.o codec.o ledger.o \
	ownfile.o relfile.o
PG_CPPFLAGS = -I$(source)
EXTRA_CLEAN = fuzz_page fuzz_state

PG_CONFIG ?= pg_config
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The libFuzzer targets need clang, and a server built without assertions.
FUZZ_SECONDS = 30
FUZZ_BUILD = clang -g -O1 -fwrapv -fno-strict-aliasing -Wno-ignored-attributes \
	$(CPPFLAGS) \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o $@ $^

fuzz_page: fuzz_page.c checksum.c rules.c structure.c
	$(FUZZ_BUILD)

fuzz_state: fuzz_state.c sample.c codec.c
	$(FUZZ_BUILD) -L$(pkglibdir) -L$(libdir) -lpgcommon -lpgport -lm

.PHONY: fuzz
fuzz: fuzz_page fuzz_state
	for target in $^; do \
		./$$target -max_len=8200 -len_control=0 -use_value_profile=1 \
			-max_total_time=$(FUZZ_SECONDS) || exit; \
	done
