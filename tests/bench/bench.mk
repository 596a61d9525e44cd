# `make bench [ROWS='hit-* unpin']`. docs/performance.md has the method.
BENCH_BUILD := $(BUILD)/bench
BENCH_RESULTS ?= $(BENCH_BUILD)/results.json
BENCH := python3 -B tests/bench/bench.py
# UCX comes from the conda-forge prefix if there is one, else from the system.
UCX_PREFIX ?= $(patsubst %/lib/libucs.so,%,$(firstword $(wildcard \
	$(addsuffix /lib/libucs.so,$(LIBFABRIC2) $(TEST_CACHE)/conda))))
UCX_LINK = -L$(UCX_PREFIX)/lib -Wl,-rpath,$(UCX_PREFIX)/lib
BENCH_UCX := $(BENCH_BUILD)/ucx-$(if $(UCX_PREFIX),prefix,system)
BENCH_OBJECTS := $(patsubst tests/%.c,$(BUILD)/tests/objects/%.o,$(wildcard tests/bench/*.c) \
	tests/programs/cost/plan.c tests/programs/cost/execute.c)

$(BENCH_BUILD)/worker: $(BENCH_OBJECTS) $(SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -o $@ $^ -lfabric

$(BENCH_UCX): tests/bench/lookups.c $(filter %/worker.o,$(BENCH_OBJECTS)) $(SUPPORT) $(wildcard tests/bench/*.h)
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(TEST_FLAGS) -DSUBJECT_UCX $(if $(UCX_PREFIX),-isystem $(UCX_PREFIX)/include) \
		$(TEST_LINK) -o $@ $(filter-out %.h,$^) -lucs -lucm -lfabric $(if $(UCX_PREFIX),$(UCX_LINK))

$(BENCH_BUILD)/floor.so: $(BUILD)/tests/objects/bench/floor/floor.o
	@mkdir -p $(@D)
	$(CC) $(TEST_LINK) -shared -o $@ $^

.PHONY: bench bench-programs bench-run bench-doc check-bench
bench-programs: $(BUILD)/libfimrc.so $(PIN_PROVIDER) $(BENCH_BUILD)/worker $(BENCH_BUILD)/floor.so $(BENCH_UCX) \
	$(BUILD)/tests/efa/libefa-standin.so

bench:
	@scripts/install-packages build demo bench
	@scripts/install-libfabric2
	@$(MAKE) $(BUILD_QUIETLY) bench-run

bench-run: bench-programs
	@set -f; $(BENCH) --build $(BUILD) --ucx $(BENCH_UCX) --results $(BENCH_RESULTS) $(BENCH_FLAGS) $(ROWS)

bench-doc:
	@python3 -B tests/bench/publish.py $(BENCH_RESULTS) docs/performance.md

# For CI: every quick row still measures what it claims. No time is judged.
check-bench:
	@$(MAKE) $(BUILD_QUIETLY) bench-run BENCH_FLAGS=--smoke BENCH_RESULTS=$(BENCH_BUILD)/smoke.json
