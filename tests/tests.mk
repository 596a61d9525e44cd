# Builds the tests from whatever the wildcards find. docs/testing.md says how to add to them.
TEST_BUILD := $(BUILD)/tests
TEST_CACHE ?= $(abspath $(BUILD))/cache
export TEST_CACHE

# Tests allocate, touch and free memory for its side effects, which the optimiser must not remove.
TEST_FLAGS = -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers $(WERROR) -fPIC \
	-fno-builtin $(CPPFLAGS) $(CFLAGS) -U_FORTIFY_SOURCE $(EXTRA_FLAGS) -MMD -MP
TEST_LINK = $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
URING_LIBS ?= -luring

test_objects = $(patsubst tests/%,$(TEST_BUILD)/objects/%.o,$(basename $(wildcard $(1))))
test_names = $(sort $(notdir $(basename $(wildcard $(1)/*.c $(1)/*.cc)) \
	$(patsubst %/,%,$(dir $(wildcard $(1)/*/*.c)))))

RUNNER := $(TEST_BUILD)/run
PIN_PROVIDER := $(TEST_BUILD)/provider/libpin-fi.so
SUPPORT := $(TEST_BUILD)/libsupport.a
# These folders of tests/programs have rules of their own.
NOT_PROGRAMS := mpi plugins support
PROGRAMS := $(addprefix $(TEST_BUILD)/programs/,$(filter-out $(NOT_PROGRAMS),$(call test_names,tests/programs)))
PLUGINS := $(patsubst %,$(TEST_BUILD)/plugins/%.so,$(call test_names,tests/programs/plugins))

$(TEST_BUILD)/objects/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(TEST_FLAGS) -c -o $@ $<

$(TEST_BUILD)/objects/%.o: tests/%.cc
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 -I. -Iinclude $(TEST_FLAGS) -c -o $@ $<

$(TEST_BUILD)/objects/harness/main.o: EXTRA_FLAGS = -DSOURCE_ROOT='"$(CURDIR)"'
$(RUNNER): $(call test_objects,tests/harness/*.c tests/suites/*.c)
	$(CC) $(TEST_LINK) -o $@ $^ $(shell pkg-config --libs check jansson)

$(SUPPORT): $(call test_objects,tests/programs/support/*.c)
	rm -f $@ && $(AR) rcs $@ $^

# $(1) is the output, $(2) its sources without a suffix, $(3) the kind of link.
define test_binary
$(1): $(call test_objects,$(2).c $(2).cc $(2)/*.c $(2)/*.cc) $(SUPPORT)
	@mkdir -p $$(@D)
	$(if $(wildcard $(2).cc $(2)/*.cc),$$(CXX),$$(CC)) $$(TEST_LINK) $(3) -o $$@ $$(filter %.o,$$^) \
		$(SUPPORT) $$(EXTRA_LIBS) -lfabric $$(URING_LIBS)
endef
$(foreach file,$(PROGRAMS),$(eval $(call test_binary,$(file),tests/programs/$(notdir $(file)))))
$(foreach file,$(PLUGINS),$(eval $(call test_binary,$(file),tests/programs/plugins/$(basename $(notdir $(file))),-shared)))

.PHONY: test-programs demo-programs check test demo lint
demo-programs: $(BUILD)/libfimrc.so $(PIN_PROVIDER) $(TEST_BUILD)/programs/demo
test-programs: all $(RUNNER) $(PIN_PROVIDER) $(PROGRAMS) $(PLUGINS)

check: test-programs
	@set -f; $(RUNNER) $(TESTS)

# These two build in a second make, which sees what the first has just installed.
BUILD_QUIETLY = --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc))

test:
	@scripts/install-packages build demo test
	@scripts/install-libfabric2
	@echo "Building the library and its tests"
	@$(MAKE) $(BUILD_QUIETLY) test-programs
	@set -f; $(RUNNER) $(TESTS)

demo:
	@scripts/install-packages build demo
	@echo "Building the library and the demo"
	@$(MAKE) $(BUILD_QUIETLY) demo-programs
	@scripts/demo $(BUILD)

lint:
	@scripts/lint

-include $(wildcard $(TEST_BUILD)/objects/*/*.d $(TEST_BUILD)/objects/*/*/*.d)
