# Unit and property tests of the options and the reports, and the fuzzers for both.
PROPERTY_SOURCES = tests/operator/properties.c $(SHARED_SOURCES) \
	$(addprefix tools/,command.c html.c merge.c reader.c spread.c)
PROPERTY_HEADERS = $(wildcard shim/*.h shim/report/*.h tools/*.h tests/operator/*.h)
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/tests/unit/operator: $(wildcard tests/operator/test_*.c) $(PROPERTY_HEADERS) \
		$(patsubst %.c,$(BUILD)/command/%.o,$(filter-out tests/%,$(PROPERTY_SOURCES))) tests/operator/properties.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) -Wall $(WERROR) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -DSOURCE_ROOT='"$(CURDIR)"' \
		-o $@ $(filter-out %.h,$^) $(shell pkg-config --libs check jansson)
test-programs: $(BUILD)/tests/unit/operator

# make fuzz-options fuzz-reader, with clang.
FUZZ_SECONDS ?= 600
$(BUILD)/fuzz/%: tests/operator/fuzz_%.c $(PROPERTY_SOURCES) $(PROPERTY_HEADERS)
	@mkdir -p $@.corpus
	clang $(BASE_FLAGS) -O1 -g $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.c,$^) -ljansson

.PHONY: fuzz-options fuzz-reader
fuzz-options fuzz-reader: fuzz-%: $(BUILD)/fuzz/%
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -artifact_prefix=$<. $<.corpus \
		$(if $(filter reader,$*),tests/fixtures)
