# Tests with a cluster's own software: Slurm, Intel MPI and hpcc. They have a runner of their own, so that
# `make test` installs none of that. CI runs those that need no emulated machine.
CLUSTER_RUNNER := $(TEST_BUILD)/run-cluster
CLUSTER_TESTS ?= slurm/ intel_mpi/ hpcc/

$(CLUSTER_RUNNER): $(call test_objects,tests/harness/*.c tests/cluster/*.c)
	$(CC) $(TEST_LINK) -o $@ $^ $(shell pkg-config --libs check jansson)

.PHONY: cluster check-cluster
check-cluster: test-programs $(CLUSTER_RUNNER)
	scripts/install-intel-mpi
	set -f; $(CLUSTER_RUNNER) --host -j 1 $(CLUSTER_TESTS)

# Intel MPI needs instructions that the emulated machine's usual processor lacks.
cluster:
	@scripts/install-packages build demo test ci
	@scripts/install-libfabric2
	@scripts/install-intel-mpi
	@$(MAKE) $(BUILD_QUIETLY) test-programs $(CLUSTER_RUNNER)
	@set -f; VM_CPU=max,-erms,-fsrm $(CLUSTER_RUNNER) -j 1 $(CLUSTER_TESTS)
