# Unit and property tests of the options, the reports and the doctor. tests/fuzz/fuzz.mk defines the PROPERTY variables.
$(BUILD)/tests/unit/operator: $(wildcard tests/unit/report/*.[ch]) $(PROPERTY_HEADERS) \
		$(patsubst %.c,$(BUILD)/command/%.o,$(filter-out tests/%,$(PROPERTY_SOURCES))) tests/fuzz/properties.c \
		$(addprefix $(BUILD)/command/tools/,doctor_host.o finding.o) tests/harness/expect_in_check.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) -Wall $(WERROR) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -DSOURCE_ROOT='"$(CURDIR)"' \
		-o $@ $(filter-out %.h,$^) $(shell pkg-config --libs check jansson) -ldl
test-programs: $(BUILD)/tests/unit/operator
