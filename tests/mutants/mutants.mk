# The library with one defence taken out, for tests that must notice. The linker sends every call of the
# defence's function to one that does nothing, so the library's own objects serve unchanged.
MUTANTS := $(TEST_BUILD)/mutants
$(MUTANTS)/invalidation/libfimrc.so: REMOVED = entry_invalidate_overlapping
$(MUTANTS)/revocation/libfimrc.so: REMOVED = revoke_on_trouble

$(MUTANTS)/%/libfimrc.so: tests/mutants/nothing.c $(LIB_OBJECTS) $(BUILD)/lib/exports.map base/fork.ld
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fPIC -fno-lto -Dnothing=__wrap_$(REMOVED) -shared -pthread -o $@ $< $(LIB_OBJECTS) -T base/fork.ld \
		-Wl,--wrap=$(REMOVED),-z,now,-z,nodelete,--version-script=$(BUILD)/lib/exports.map $(LIB_LIBS)

test-programs: $(MUTANTS)/invalidation/libfimrc.so $(MUTANTS)/revocation/libfimrc.so
