# What the tests of libibverbs, CUDA, the hook provider and fimrc.h need beyond the wildcards.
$(addprefix $(TEST_BUILD)/programs/,ibverbs stale): private EXTRA_LIBS += -libverbs
$(addprefix $(TEST_BUILD)/programs/stale-,hidden-heap jemalloc): $(shell $(CC) -print-file-name=libibverbs.so 2>/dev/null)

test-programs: $(TEST_BUILD)/cuda/libcuda.so.1
$(TEST_BUILD)/cuda/libcuda.so.1: $(TEST_BUILD)/objects/reach/libcuda.o
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -shared -Wl,-soname,libcuda.so.1 -o $@ $<
