# The table alone, with its assertions on, against a back end that only keeps books.
TABLE_TEST_INPUTS := $(wildcard tests/unit/table/*.[ch] base/*.[ch] cache/*.[ch] cache/core/*.[ch]) \
	tests/harness/expect_in_check.c base/fork.ld
CHECK_LIBS ?= $(shell pkg-config --libs check)
LINK_TABLE_TEST = $(CC) $(BASE_FLAGS) -Wall -Wextra $(WERROR) $(CPPFLAGS) $(CFLAGS) $(1) $(LDFLAGS) -o $@ \
	$(filter %.c,$^) -T base/fork.ld $(CHECK_LIBS)

test-programs: $(BUILD)/tests/unit/table
$(BUILD)/tests/unit/table: $(TABLE_TEST_INPUTS)
	@mkdir -p $(@D)
	$(call LINK_TABLE_TEST,-DFIMRC_DEBUG)

# ThreadSanitizer does not follow fences. Those in the table order only atomics, so it misses no race by that.
SANITIZER_thread := -fsanitize=thread -Wno-tsan
SANITIZER_address := -fsanitize=address,undefined -fno-sanitize-recover=all
$(BUILD)/sanitized/table-%: $(TABLE_TEST_INPUTS)
	@mkdir -p $(@D)
	$(call LINK_TABLE_TEST,-O1 $(SANITIZER_$*))

# The sanitizers' fixed address layouts need less randomisation than recent kernels give.
.PHONY: check-sanitizers
check-sanitizers: $(BUILD)/sanitized/table-thread $(BUILD)/sanitized/table-address
	set -e; for test in $^; do TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 setarch -R $$test; done
