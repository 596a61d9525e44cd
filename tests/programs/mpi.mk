# Each MPI program, built for each MPI that is at hand: Debian's Open MPI, and the MPICH beside libfabric 2.x.
MPICH_PREFIX := $(or $(LIBFABRIC2),$(TEST_CACHE)/conda)
MPI_PROGRAMS := $(addprefix $(TEST_BUILD)/programs/,$(call test_names,tests/programs/mpi))

test-programs: $(if $(shell pkg-config --exists ompi-c 2>/dev/null && echo yes),$(MPI_PROGRAMS:=-openmpi))
test-programs: $(if $(wildcard $(MPICH_PREFIX)/include/mpi_proto.h),$(MPI_PROGRAMS:=-mpich))

define LINK_MPI_PROGRAM
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(filter-out -MMD -MP,$(TEST_FLAGS)) $(LDFLAGS) -o $@ $^ $(1)
endef

$(MPI_PROGRAMS:=-openmpi): $(TEST_BUILD)/programs/%-openmpi: tests/programs/mpi/%.c $(SUPPORT)
	$(call LINK_MPI_PROGRAM,$(shell pkg-config --cflags --libs ompi-c))
$(MPI_PROGRAMS:=-mpich): $(TEST_BUILD)/programs/%-mpich: tests/programs/mpi/%.c $(SUPPORT)
	$(call LINK_MPI_PROGRAM,-I$(MPICH_PREFIX)/include $(MPICH_PREFIX)/lib/libmpi.so -Wl$(COMMA)--allow-shlib-undefined)
