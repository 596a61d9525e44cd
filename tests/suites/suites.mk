# Other runs of the suites: the long ones, and a sample on a library built with UBSan.
.PHONY: soak stale-matrix check-ubsan
STRESS_OPERATIONS ?= 10000000
soak: test-programs
	STRESS_OPERATIONS=$(STRESS_OPERATIONS) $(RUNNER) stress/no_byte_is_stale_and

# Every way in every row on soft-RoCE. The emulated machine has an environment of its own, hence the nesting.
stale-matrix: test-programs
	VM_TIMEOUT=7200 tests/harness/vm/rdma-vm "STALE_EVERY_WAY=1 TEST_CACHE='$(TEST_CACHE)' LIBFABRIC2='$(LIBFABRIC2)' \
		$(RUNNER) --guest \$$($(RUNNER) --list --rdma stale/)"

# Only the library is built again. The runner uses the one beside its own folder, so it is copied there.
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
	mkdir -p $(UBSAN_BUILD)/tests
	cp -f $(RUNNER) $(UBSAN_BUILD)/tests/
	ln -sf $(abspath $(addprefix $(TEST_BUILD)/,programs plugins provider)) $(UBSAN_BUILD)/tests/
	ln -sf $(abspath $(BUILD))/fimrc $(UBSAN_BUILD)/
	set -f; $(UBSAN_BUILD)/tests/run --host $(UBSAN_TESTS)
