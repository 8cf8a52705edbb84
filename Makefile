EXTENSION = bgverify
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" bgverify.control)
MODULE_big = bgverify
PGFILEDESC = "bgverify - verify every page on disk, in the background"

OBJS = $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c))
DATA = $(wildcard sql/*.sql)
TAP_TESTS = 1

PG_CPPFLAGS = -Isrc -DBGV_VERSION='"$(EXTVERSION)"'
# libpq's headers come last, as their pg_config.h may be of another major.
PG_CPPFLAGS += -idirafter $(includedir)
SHLIB_LINK = $(libpq) -lcurl -laio -lm -pthread

PG_CONFIG ?= pg_config
export PG_CONFIG

# These must work on a machine that has no pg_config yet.  All but dist build a
# copy of their own, and install the packages that they lack.
STANDALONE_GOALS = demo test bench soak dist

ifeq ($(filter $(STANDALONE_GOALS),$(MAKECMDGOALS)),)
# No function here is worth inlining into a query.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's development files were not found. Install them, or set PG_CONFIG to the path of pg_config)
endif
include $(PGXS)

override PROVE_FLAGS += -I t

$(OBJS): $(wildcard src/*.h src/*/*.h) bgverify.control

.PHONY: install-monitoring uninstall-monitoring
install: install-monitoring
uninstall: uninstall-monitoring

install-monitoring:
	$(MKDIR_P) '$(DESTDIR)$(datadir)/bgverify'
	for file in $(wildcard tools/monitoring/*); do \
		if [ -x $$file ]; then mode=755; else mode=644; fi; \
		$(INSTALL) -m $$mode $$file '$(DESTDIR)$(datadir)/bgverify/' || exit; \
	done

uninstall-monitoring:
	rm -rf '$(DESTDIR)$(datadir)/bgverify'
endif

.PHONY: $(STANDALONE_GOALS)

test:
	@tools/scratch --for test prove -I t -j 3 --timer $(or $(TESTS),t/*.pl)

demo bench soak:
	@tools/scratch --for $@ tools/$@ $(ARGS)

# The archive for PGXN, of the last commit.
dist:
	git archive --prefix=bgverify-$(EXTVERSION)/ -o bgverify-$(EXTVERSION).zip HEAD
