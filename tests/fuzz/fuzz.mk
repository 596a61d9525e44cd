# The fuzzers of the options and the reports. tests/unit/report checks the same properties on seeded inputs.
PROPERTY_SOURCES = tests/fuzz/properties.c $(SHARED_SOURCES) \
	$(addprefix tools/,command.c job.c job_html.c job_json.c job_text.c measure.c merge.c reader.c)
PROPERTY_HEADERS = $(wildcard base/*.h shim/config/*.h shim/report/*.h tools/*.h tests/fuzz/*.h tests/harness/*.h)
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

# make fuzz-options fuzz-reader, with clang.
FUZZ_SECONDS ?= 600
$(BUILD)/fuzz/%: tests/fuzz/fuzz_%.c tests/fuzz/expect_in_fuzzer.c $(PROPERTY_SOURCES) $(PROPERTY_HEADERS)
	@mkdir -p $@.corpus
	clang $(BASE_FLAGS) -O1 -g $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.c,$^) -ljansson

.PHONY: fuzz-options fuzz-reader
fuzz-options fuzz-reader: fuzz-%: $(BUILD)/fuzz/%
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -artifact_prefix=$<. $<.corpus \
		$(if $(filter reader,$*),tests/suites/fixtures)
