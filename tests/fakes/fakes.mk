# The stand-ins for hardware: a libfabric provider that pins pages, a CUDA driver and an EFA device.
$(TEST_BUILD)/objects/fakes/pin/%.o: EXTRA_FLAGS = -fvisibility=hidden $(if $(URING_LIBS),,-DPIN_WITHOUT_URING)
$(PIN_PROVIDER): $(call test_objects,tests/fakes/pin/*.c)
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -shared -o $@ $^ -lfabric $(URING_LIBS)

test-programs: $(TEST_BUILD)/cuda/libcuda.so.1
$(TEST_BUILD)/cuda/libcuda.so.1: $(TEST_BUILD)/objects/fakes/cuda/libcuda.o
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -shared -Wl,-soname,libcuda.so.1 -o $@ $<

EFA_BUILD := $(TEST_BUILD)/efa
test-programs: $(EFA_BUILD)/libefa-standin.so
$(TEST_BUILD)/objects/fakes/efa/%.o: EXTRA_FLAGS = -fvisibility=hidden
$(EFA_BUILD)/libefa-standin.so: $(call test_objects,tests/fakes/efa/*.c) | $(EFA_BUILD)/sysfs
	$(CC) $(TEST_LINK) -shared -Wl,-z,defs -o $@ $^ $(URING_LIBS)

# What libfabric reads from sysfs. MPICH crashes on a PCI address that hwloc does not know, so the device borrows
# that of the host's first network card.
EFA_PCI = $(or $(word 5,$(subst /, ,$(shell grep -ls ^0x02 /sys/bus/pci/devices/*/class))),0000:00:00.0)
$(EFA_BUILD)/sysfs:
	mkdir -p $@/class/infiniband/efa_0 $@/class/infiniband_verbs $@/$(EFA_PCI) $@/efa
	echo 6 >$@/class/infiniband_verbs/abi_version
	ln -s ../../../$(EFA_PCI) $@/class/infiniband/efa_0/device
	ln -s ../efa $@/$(EFA_PCI)/driver
