# The programs that need more than the wildcards in tests.mk give them.
STALE_PARTS := $(call test_objects,tests/programs/stale/*.c) $(SUPPORT)
STATIC_JEMALLOC := $(wildcard $(shell $(CC) -print-file-name=libjemalloc_pic.a 2>/dev/null))

# `stale` with an allocator linked into the executable.
$(TEST_BUILD)/programs/stale-hidden-heap: $(TEST_BUILD)/objects/programs/plugins/hidden_heap.o $(STALE_PARTS)
	$(CC) $(TEST_LINK) -o $@ $^ -lfabric $(URING_LIBS)
$(TEST_BUILD)/programs/stale-jemalloc: $(STALE_PARTS) $(STATIC_JEMALLOC)
	$(CC) $(TEST_LINK) -rdynamic -o $@ $^ -lfabric $(URING_LIBS) -lm -lstdc++
$(TEST_BUILD)/programs/stale-hidden-heap $(TEST_BUILD)/programs/stale-jemalloc: | $(TEST_BUILD)/programs/stale
test-programs: $(TEST_BUILD)/programs/stale-hidden-heap $(if $(STATIC_JEMALLOC),$(TEST_BUILD)/programs/stale-jemalloc)

# libstdc++ allocates in its constructor, so jemalloc starts before fimrc does.
$(TEST_BUILD)/programs/bystander-jemalloc: $(TEST_BUILD)/objects/programs/bystander.o $(SUPPORT) $(STATIC_JEMALLOC)
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -rdynamic -o $@ $^ -lm -ldl -Wl,--no-as-needed -lstdc++
test-programs: $(if $(STATIC_JEMALLOC),$(TEST_BUILD)/programs/bystander-jemalloc)

$(TEST_BUILD)/programs/heap_checks-mcheck: $(TEST_BUILD)/objects/programs/heap_checks.o $(SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -rdynamic -o $@ $^ -lmcheck -lfabric -ldl
test-programs: $(TEST_BUILD)/programs/heap_checks-mcheck

$(TEST_BUILD)/plugins/thrower.so: private EXTRA_LIBS = -static-libstdc++
$(TEST_BUILD)/plugins/verbs_user.so: private EXTRA_LIBS = -libverbs
$(TEST_BUILD)/plugins/own_new.so: private EXTRA_LIBS = -Wl,-Bsymbolic-functions
$(TEST_BUILD)/plugins/odd_tables.so: private EXTRA_LIBS = -Wl,--hash-style=sysv

# One program, linked with libfabric directly and as a dependency of its own library.
test-programs: $(TEST_BUILD)/programs/direct
$(TEST_BUILD)/programs/direct: $(call test_objects,tests/programs/indirect.c tests/programs/plugins/fabric_user.c) $(SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -o $@ $^ -lfabric -ldl
$(TEST_BUILD)/programs/indirect: $(TEST_BUILD)/plugins/fabric_user.so
$(TEST_BUILD)/programs/indirect: private EXTRA_LIBS = -L$(TEST_BUILD)/plugins -l:fabric_user.so \
	-Wl,-rpath,'$$ORIGIN/../plugins'

# These programs call libibverbs themselves.
$(addprefix $(TEST_BUILD)/programs/,footprint ibverbs stale): private EXTRA_LIBS += -libverbs
$(addprefix $(TEST_BUILD)/programs/stale-,hidden-heap jemalloc): $(shell $(CC) -print-file-name=libibverbs.so 2>/dev/null)
