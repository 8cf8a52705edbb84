# Test-only programs, built from the pure source files.  Run this in an empty
# directory: make -f PATH/t/support/Makefile [fuzz]

here := $(dir $(firstword $(MAKEFILE_LIST)))
source := $(here)../../src
vpath %.c $(here) $(source) $(source)/page $(source)/state $(source)/io

MODULE_big = properties
OBJS = properties.o masks.o hooks.o oddstate.o sample.o checksum.o rules.o structure.o \
	layout.o mask.o fingerprint.o descent.o codec.o relfile.o fscall.o wait.o
PG_CPPFLAGS = -I$(source)
EXTRA_CLEAN = fuzz_page.so fuzz_state

PG_CONFIG ?= pg_config
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The libFuzzer targets need clang, and a server built without assertions.
FUZZ_SECONDS = 30
FUZZ_OPTIONS = -max_len=8200 -len_control=0 -use_value_profile=1 \
	-max_total_time=$(FUZZ_SECONDS)
FUZZ_BUILD = clang -g -O1 -fwrapv -fno-strict-aliasing -Wno-ignored-attributes \
	$(CPPFLAGS) -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all -o $@
clang_library = $(shell clang -print-file-name=libclang_rt.$(1)-$(shell uname -m).$(2))

# -Bsymbolic sends coverage to libFuzzer, not to the stubs in the sanitizer.
fuzz_page.so: checksum.c rules.c structure.c layout.c mask.c fingerprint.c descent.c \
	values.c heaprows.c entries.c links.c fuzz_rows.c fuzz_page.c
	$(FUZZ_BUILD) -shared -fPIC -shared-libasan -Wl,-Bsymbolic,--whole-archive \
		$(call clang_library,fuzzer_no_main,a) -Wl,--no-whole-archive $^ -lstdc++ -lm

fuzz_state: fuzz_state.c sample.c codec.c
	$(FUZZ_BUILD) -fsanitize=fuzzer $^ -L$(pkglibdir) -L$(libdir) -lpgcommon -lpgport -lm

.PHONY: fuzz
fuzz: fuzz_page.so fuzz_state
	LD_PRELOAD="$(call clang_library,asan,so) $(CURDIR)/fuzz_page.so" \
		$(bindir)/postgres $(FUZZ_OPTIONS) $(FUZZ_SEEDS)
	./fuzz_state $(FUZZ_OPTIONS)
