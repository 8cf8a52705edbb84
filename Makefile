EXTENSION = bgverify
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" bgverify.control)
MODULE_big = bgverify
PGFILEDESC = "bgverify - verify every page on disk, in the background"

OBJS = $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c))
DATA = $(wildcard sql/*.sql)
TAP_TESTS = 1

PG_CPPFLAGS = -Isrc -DBGV_VERSION='"$(EXTVERSION)"'
SHLIB_LINK = -lcurl -laio -lm

PG_CONFIG ?= pg_config
export PG_CONFIG

# These build a copy of their own, and install the packages that they lack, so
# they must work on a machine that has no pg_config yet.
SCRATCH_GOALS = demo test bench soak

ifeq ($(filter $(SCRATCH_GOALS),$(MAKECMDGOALS)),)
# No function here is worth inlining into a query.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h) bgverify.control
endif

.PHONY: $(SCRATCH_GOALS)

test:
	@tools/scratch --for test prove -I t -j 3 --timer $(or $(TESTS),t/*.pl)

demo bench soak:
	@tools/scratch --for $@ tools/$@ $(ARGS)
