# Builds with RHEL 8's toolchain, and runs a sample of the suites on its glibc and on RHEL 9's.
OLD_GLIBCS := 2.28 2.34
OLD_GLIBC_TESTS := loading/ allocator/ neighbours/nothing_is_stale_under neighbours/*delete stress/
# conda-forge's jemalloc lacks aligned_alloc, which only a glibc before 2.34 hands back to it.
OLD_GLIBC_TESTS_2.28 := failures/every_entry_point*_under/
OLD_GLIBC_FILES := provider/libpin-fi.so \
	$(addprefix programs/,bystander bystander-jemalloc heap_checks heap_checks-mcheck \
		direct indirect loader operators stale stress safety) \
	$(patsubst %,plugins/%.so,census fabric_user hidden_delete odd_tables own_new verbs_user)

# The programs find their loader and libc through this link, so one build serves every version.
GLIBC_LINK := $(abspath $(BUILD))/glibc
ifdef PORTABLE
$(TEST_BUILD)/programs/%: private TEST_LINK += \
	-Wl,--dynamic-linker=$(GLIBC_LINK)/loader,--disable-new-dtags,-rpath,$(GLIBC_LINK)/lib:$(TOOLCHAIN)/lib
TEST_FLAGS += -include tests/harness/old_headers.h
URING_LIBS := -luring -ldl -lrt
endif

.PHONY: check-glibc
check-glibc: $(RUNNER) toolchain
	@scripts/install-toolchain '$(TEST_CACHE)' $(OLD_GLIBCS)
	$(MAKE) $(PORTABLE_OPTIONS) STATIC_JEMALLOC=$(STATIC_JEMALLOC) \
		all $(addprefix $(PORTABLE_BUILD)/tests/,$(OLD_GLIBC_FILES))
	cp -f $(RUNNER) $(PORTABLE_BUILD)/tests/
	set -f; status=0; $(foreach version,$(OLD_GLIBCS),tests/harness/run-on-glibc $(version) $(PORTABLE_BUILD) \
		$(OLD_GLIBC_TESTS) $(OLD_GLIBC_TESTS_$(version)) || status=1;) exit $$status
