# The stand-ins for hardware: a libfabric provider that pins pages, and a CUDA driver.
$(TEST_BUILD)/objects/fakes/pin/%.o: EXTRA_FLAGS = -fvisibility=hidden $(if $(URING_LIBS),,-DPIN_WITHOUT_URING)
$(PIN_PROVIDER): $(call test_objects,tests/fakes/pin/*.c)
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -shared -o $@ $^ -lfabric $(URING_LIBS)

test-programs: $(TEST_BUILD)/cuda/libcuda.so.1
$(TEST_BUILD)/cuda/libcuda.so.1: $(TEST_BUILD)/objects/fakes/cuda/libcuda.o
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -shared -Wl,-soname,libcuda.so.1 -o $@ $<
