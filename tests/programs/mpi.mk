# One MPI program, built for each MPI that is at hand: Debian's Open MPI, and the MPICH beside libfabric 2.x.
MPICH_PREFIX := $(or $(LIBFABRIC2),$(TEST_CACHE)/conda)
MPI_PATTERNS := $(TEST_BUILD)/programs/patterns

test-programs: $(if $(shell pkg-config --exists ompi-c 2>/dev/null && echo yes),$(MPI_PATTERNS)-openmpi)
test-programs: $(if $(wildcard $(MPICH_PREFIX)/include/mpi_proto.h),$(MPI_PATTERNS)-mpich)

$(MPI_PATTERNS)-openmpi: MPI_FLAGS = $(shell pkg-config --cflags --libs ompi-c)
$(MPI_PATTERNS)-mpich: MPI_FLAGS = -I$(MPICH_PREFIX)/include $(MPICH_PREFIX)/lib/libmpi.so \
	-Wl,--allow-shlib-undefined
$(MPI_PATTERNS)-openmpi $(MPI_PATTERNS)-mpich: tests/programs/mpi/patterns.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(filter-out -MMD -MP,$(TEST_FLAGS)) $(LDFLAGS) -o $@ $< $(MPI_FLAGS)
