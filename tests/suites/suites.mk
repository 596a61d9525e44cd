# Other runs of the suites: the long ones, and a sample on a library built with UBSan.
.PHONY: soak stale-matrix check-ubsan
STRESS_OPERATIONS ?= 10000000
COST_PROGRAMS ?= 5000
soak: test-programs
	COST_PROGRAMS=$(COST_PROGRAMS) $(RUNNER) cost/
	STRESS_OPERATIONS=$(STRESS_OPERATIONS) $(RUNNER) stress/no_byte_is_stale_and

# Every way in every row on soft-RoCE. The emulated machine has an environment of its own, hence the nesting.
stale-matrix: test-programs
	VM_TIMEOUT=7200 tests/harness/vm/rdma-vm "STALE_EVERY_WAY=1 TEST_CACHE='$(TEST_CACHE)' LIBFABRIC2='$(LIBFABRIC2)' \
		$(RUNNER) --guest \$$($(RUNNER) --list --rdma --every-release stale/ guarded/)"

# Runs the tests $(2) on the library in the folder $(1). The runner uses the library beside its own folder, so
# it is copied there.
define RUN_ON_OTHER_LIBRARY
	mkdir -p $(1)/tests
	cp -f $(RUNNER) $(1)/tests/
	ln -sf $(abspath $(addprefix $(TEST_BUILD)/,programs plugins provider efa)) $(1)/tests/
	ln -sf $(abspath $(BUILD))/fimrc $(1)/
	set -f; $(1)/tests/run --host $(2)
endef

# A finding traps, which needs no run-time library in the preload: the test fails with SIGILL, status 132.
UBSAN_BUILD := $(BUILD)/ubsan
UBSAN_FLAGS := -fsanitize=undefined -fsanitize-undefined-trap-on-error
UBSAN_TESTS := layers/ watcher/*/lost_to watcher/*/busy_later watcher/verify_notices limits/calls_pass \
	limits/*membarrier reuse/a_request reuse/an_option fewer/consecutive fewer/eviction fewer/a_parked \
	differential/ life/*/forks_among life/*/ends_threads life/the_watcher neighbours/*delete*jemalloc \
	report/every report/the_text report/a_bad report/an_unknown report/observing sites/the_busiest \
	stale/*_under/ stress/no_byte_is_stale_and
check-ubsan: test-programs
	$(MAKE) BUILD=$(UBSAN_BUILD) CFLAGS='$(CFLAGS) $(UBSAN_FLAGS)' $(UBSAN_BUILD)/libfimrc.so
	$(call RUN_ON_OTHER_LIBRARY,$(UBSAN_BUILD),$(UBSAN_TESTS))

# The debug build: its objects are checked for their structure, and the tests that load it most run on it.
DEBUG_BUILD := $(BUILD)/debug
DEBUG_OBJECTS := $(patsubst $(BUILD)/%,$(DEBUG_BUILD)/%,$(LIB_OBJECTS)) \
	$(patsubst %.c,$(DEBUG_BUILD)/lib/%.o,$(wildcard tools/*.c tools/check/*.c))
DEBUG_TESTS := cost/ stress/ life/ fewer/ limits/

.PHONY: check-structure check-debug
check-structure:
	$(MAKE) BUILD=$(DEBUG_BUILD) DEBUG=1 $(DEBUG_OBJECTS)
	scripts/check-structure '$(LAYERS)' $(DEBUG_BUILD)/lib $(DEBUG_OBJECTS)

check-debug: test-programs
	$(MAKE) BUILD=$(DEBUG_BUILD) DEBUG=1 $(DEBUG_BUILD)/libfimrc.so
	$(call RUN_ON_OTHER_LIBRARY,$(DEBUG_BUILD),$(DEBUG_TESTS))
