# heap_checks, as its users would build it for each sanitizer.
$(TEST_BUILD)/programs/heap_checks-%-sanitizer: tests/programs/heap_checks.c $(SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(filter-out -MMD -MP,$(TEST_FLAGS)) $(TEST_LINK) -fsanitize=$* -o $@ $^ -lfabric
test-programs: $(patsubst %,$(TEST_BUILD)/programs/heap_checks-%-sanitizer,address thread)
