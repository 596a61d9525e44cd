"""Every experiment of `make bench`. The commands are the CASEs of the C files here."""
from hit_experiments import efa_hits, other_hits
from measure import Experiment, Row, Side

RAISED = "FIMRC_MAX_REGIONS=2000000 FIMRC_MAX_BYTES=unlimited"
TABLE_SIZES = [10**power for power in range(1, 7)]
LOGARITHMIC = 6  # log(1,000,000) / log(10)
SIZE_WORDS = {"64": "64 B", "4K": "4 KiB", "8K": "8 KiB", "64K": "64 KiB", "1M": "1 MiB"}
UCX, NO_PRELOAD, BUILT_IN = "UCX {ucx}", "no preload", "libfabric {libfabric}'s cache"

TCMALLOC = "LD_PRELOAD=libtcmalloc_minimal.so.4"


def only_hits(regions):
    return f"hits >= operations and misses == {regions} and bypasses == 0"


def warming(regions):
    """Enough lookups to bring a table back into the processor's caches after the other sides' rounds."""
    return min(max(3 * regions, 10000), 300000)


def hit_sides(provider, regions, settings):
    command = f"hit {provider} {regions}"
    return (Side("fimrc", f"{settings} {command}", only_hits(regions), warm=warming(regions)),
            Side("ucx", command, f"ucx_registrations == {regions}", warm=warming(regions)))


def hits():
    for regions in (1, 1000, 100000):
        ours, theirs = hit_sides("tcp", regions, RAISED if regions > 1000 else "")
        title = "Hit on one buffer" if regions == 1 else f"Hit among {regions:,} regions"
        floor = Side("floor", f"hit tcp {regions}", warm=warming(regions))
        yield Experiment(f"hit-{regions}", 20000 if regions <= 1000 else 5000,
                         {"fimrc": ours, "base": theirs, "floor": floor},
                         [Row("targets", title, UCX, 0.7),
                          Row("floor", title + ", with no lookup at all", UCX, of="floor")],
                         rounds=41 if regions <= 1000 else 15)


def threads():
    for provider in ("tcp", "pin"):
        for layout, words in (("same", "on one buffer"), ("apart", "apart")):
            command = f"threads {provider} 1 {layout}"
            sides = {"fimrc": Side("fimrc", command, "hits >= 2 * operations and misses <= 2 and bypasses == 0"),
                     "base": Side("fimrc", f"hit {provider} 1", only_hits(1))}
            rows = [Row("targets", f"Two threads {words}, {provider}", "one thread", 1.5)]
            if provider == "pin":
                sides["ucx"] = Side("ucx", command, "ucx_registrations <= 2", count=3000)
                rows.append(Row("gains", f"Hit, two threads {words}", UCX, against="ucx"))
            yield Experiment(f"threads-{provider}-{layout}", 30000, sides, rows, rounds=21)


def soft_roce():
    for buffers in (1, 1000, 4096):
        command, thrashes = f"hit verbs {buffers} {buffers} remote", buffers > 1024
        title = "Hit on soft-RoCE, " + ("one buffer" if buffers == 1 else f"{buffers:,} buffers")
        sides = {"fimrc": Side("fimrc", command, only_hits(buffers), warm=3000),
                 "base": Side("plain", command, "renamed == 0", warm=3000)}
        rows = [Row("targets", title, BUILT_IN + (", which thrashes" if thrashes else ""), 0.4)]
        if thrashes:
            sides["base"] = Side("plain", command, "renamed > 0.5", count=30)
            sides["roomy"] = Side("plain", f"FI_MR_CACHE_MAX_COUNT=8192 {command}", "renamed == 0", warm=3000)
            rows.append(Row("targets", title, BUILT_IN + ", limit raised", 0.4, against="roomy"))
        yield Experiment(f"roce-{buffers}", 500, sides, rows, launches=1, emulated=True)
    command = "hit verbs 1 1 remote shared"
    yield Experiment("roce-shared", 500,
                     {"fimrc": Side("fimrc", command, "bypasses >= operations", count=10),
                      "allowed": Side("fimrc", f"FIMRC_SHARED_MEMORY=yes {command}", only_hits(1)),
                      "base": Side("plain", command, "renamed == 0")},
                     [Row("losses", "Shared memory on soft-RoCE", BUILT_IN),
                      Row("losses", "The same with `FIMRC_SHARED_MEMORY=yes`", BUILT_IN, of="allowed")],
                     launches=1, emulated=True)


def guarded():
    for buffers, threading, section in ((1, "threaded", "targets"), (1000, "threaded", "targets"), (1, "alone", "losses")):
        command = f"guarded {buffers} {threading}"
        title = "Guarded hit on the EFA stand-in, " + ("one buffer" if buffers == 1 else f"{buffers:,} buffers")
        if threading == "alone":
            title += ", in a program with no other thread"
        sides = {"fimrc": Side("fimrc", command, f"real == 0 and subscriptions >= {buffers}", efa=True),
                 "base": Side("plain", command, "real == 0", efa=True)}
        yield Experiment(f"guarded-{buffers}-{threading}", 5000, sides,
                         [Row(section, title, BUILT_IN + " and monitor", 1.25 if section == "targets" else None)])


def with_and_without(name, count, command, row, claim="True", plain_claim="True", **options):
    sides = {"fimrc": Side("fimrc", command, claim), "base": Side("plain", command, plain_claim)}
    return Experiment(name, count, sides, [row], **options)


def allocations():
    for mode, size, count, words in (("malloc", "64", 40000, "malloc and free"),
                                     ("malloc", "64K", 15000, "malloc and free"),
                                     ("batch", "64", 20480, "1,024 mallocs, then frees"),
                                     ("mmap", "4K", 300, "mmap and munmap"),
                                     ("touch", "4K", 150, "mmap, touch and munmap")):
        yield with_and_without(f"alloc-{mode}-{size}", count, f"alloc {mode} {size}",
                               Row("targets", f"Never registers: {words}, {SIZE_WORDS[size]}", NO_PRELOAD, 1.1),
                               launches=7, rounds=21)
    for place, words in (("mapped", "mapped regions"), ("heap", "heap neighbours")):
        sharing = "sharing_a_page > 0.9" if place == "heap" else "sharing_a_page == 0"
        for size in ("64", "8K"):
            title = f"malloc and free of {SIZE_WORDS[size]} beside 10,000 cached {words}"
            yield with_and_without(f"beside-{place}-{size}", 8192, f"beside {place} {size}",
                                   Row("targets", title, "no preload, one idle thread", 1.3),
                                   f"misses == 10000 and hits == 10000 and {sharing}", sharing)
    yield with_and_without("alloc-append", 300000, "append",
                           Row("targets", "realloc by one byte, with a region cached elsewhere", NO_PRELOAD, 3),
                           "misses == 1", rounds=11)
    for name, command, title, claim in (
            ("held", "under_a_held_region", "Small blocks under a region that outlives its block", "invalidations == 1"),
            ("parked", "between_parked_sizes", "Small blocks beside parked ones of other sizes", "parked > 0"),
            ("between-64", "between_small_regions 64", "Small blocks between 10,000 cached small ones",
             "misses == 10000"),
            ("glibc-64K", "elsewhere 64K", "malloc and free of 64 KiB, with a region cached elsewhere", "misses == 1"),
            ("among-64K", "among_regions 64K", "The same, among 10,000 cached heap blocks", "misses == 10000"),
            ("dead-64K", "under_a_dead_region 64K", "The same, under a region that waits for the program's next close",
             "invalidations == 1"),
            ("unparked-64K", "beside_an_unparked_block 64K", "The same, while the program keeps a block that was parked",
             "parked > 0"),
            ("grown-64K", "grown 64K", "malloc of 64 KiB, realloc by 4 KiB and free", "misses == 1"),
            ("tcmalloc-64", f"{TCMALLOC} elsewhere 64", "malloc and free of 64 bytes under tcmalloc", "misses == 1"),
            ("tcmalloc-64K", f"{TCMALLOC} elsewhere 64K", "malloc and free of 64 KiB under tcmalloc", "misses == 1"),
            ("tcmalloc-append", f"{TCMALLOC} append", "realloc by one byte under tcmalloc", "misses == 1")):
        yield with_and_without(f"alloc-{name}", 32000, command, Row("targets", title, NO_PRELOAD, 3), claim, rounds=11)


def cold_buffers():
    all_real = "real == operations"
    for size, count, target in (("1M", 2, 1.1), ("4K", 100, 1.5)):
        title = f"Never repeated, {SIZE_WORDS[size]}: "
        yield with_and_without(f"cold-fresh-{size}", count, f"fresh pin {size}",
                               Row("targets", title + "fresh mappings", NO_PRELOAD, target, cpu=True),
                               f"hits == 0 and {all_real}", all_real, rounds=101)
        # The walk starts past the limits, or the closes that a filling cache puts off would go uncounted.
        # A round spans 4 MiB, so that each has its share of the merges.
        slices = 4 if size == "1M" else 1024
        yield with_and_without(f"cold-arena-{size}", slices, f"FIMRC_MAX_BYTES=64M arena pin {size} {40 * slices}",
                               Row("targets", title + "a walk through an arena", NO_PRELOAD, target),
                               f"hits == 0 and {all_real} and evictions > 0", all_real, rounds=15)


def programs():
    yield Experiment("transfer", 2, {"fimrc": Side("fimrc", "transfer pin 1M each", "real == 0"),
                                     "base": Side("plain", "transfer pin 1M once", "real == 0"),
                                     "uncached": Side("plain", "transfer pin 1M each", "real == operations")},
                     [Row("targets", "Registering 1 MiB around each transfer", "registering once", 1.05),
                      Row("gains", "Registering 1 MiB around each transfer", NO_PRELOAD, against="uncached")],
                     launches=5)
    yield Experiment("memory", 100000, {"fimrc": Side("fimrc", f"{RAISED} weight close", "misses == 100000", warm=0),
                                        "base": Side("plain", "weight hold", warm=0)},
                     [Row("targets", "fimrc's own memory for each of 100,000 regions", "", 256, unit="bytes")],
                     rounds=1)
    yield Experiment("unpin", 1, {"fimrc": Side("fimrc", "FIMRC_FREE=drop unpin pin 1M",
                                                "invalidations == operations and parked == 0", warm=0)},
                     [Row("targets", "From `free` to unpinned, 99th percentile", "", 10, unit="ms")],
                     rounds=1000, launches=1)
    yield with_and_without("gain-hit", 200, "hit pin 1", Row("gains", "Register and close 4 KiB", NO_PRELOAD),
                           "real == 0", "real == operations")
    yield with_and_without("gain-parked", 10, "recurring pin 1M",
                           Row("gains", "malloc 1 MiB, touch, register, close and free", NO_PRELOAD),
                           "hits > operations / 2", "real == operations")


def slow_paths():
    def against_no_preload(name, case, title, target, count, claim, warm=None, **options):
        sides = {"fimrc": Side("fimrc", case, claim, warm=warm), "base": Side("plain", case, warm=warm)}
        return Experiment(name, count, sides, [Row("targets", title, NO_PRELOAD, target)], **options)

    once = {"warm": 0, "rounds": 1, "launches": 11}
    all_cached = "bypasses == 0"
    yield against_no_preload("slow-first", "first", "The first registration of a process", 20, 1, "misses == 1", **once)
    yield against_no_preload("slow-static", "static_data", "1 MiB of static data, repeated", 0.2, 20, "real == 1")
    yield against_no_preload("slow-stacks", "stacks", "32 KiB on each of 1,000 stacks, repeated", 0.5, 20000,
                             "real == 1000 and hits == operations", **dict(once, launches=3))
    yield against_no_preload("slow-twins", "twins", "One buffer in 4,096 open requests", 0.5, 4096,
                             "requests == operations", rounds=5)
    yield against_no_preload("slow-handoff", "handoff", "Closing on another thread, in CPU time", 0.5, 1920,
                             "requests == operations + 1000", rounds=5)
    yield against_no_preload("slow-threads", "beside_threads", "A miss beside 1,000 threads", 2, 10,
                             f"real == operations and {all_cached}", rounds=11)
    yield against_no_preload("slow-mappings", "among_mappings", "A miss among 50,000 mappings before Linux 6.11", 3, 10,
                             f"real == operations and {all_cached}", rounds=11)
    yield against_no_preload("slow-unmap", "unmap_cached", "Closing and unmapping a cached 64 KiB buffer", 2, 20,
                             "hits == operations and invalidations == operations", rounds=15)
    yield against_no_preload("slow-discard", "discard_beside", "Discarding another page of a cached buffer's mapping", 2,
                             300, f"hits > 0 and invalidations == 0 and {all_cached}", rounds=15)


def generated():
    """Each round is another program, which counts by the cheapest of its seven runs."""
    sides = {"fimrc": Side("fimrc", "generated", "faults == 0", warm=0), "base": Side("plain", "generated", "faults == 0", warm=0)}
    yield Experiment("generated", 7, sides,
                     [Row("targets", "CPU time of 100 generated programs, the median", NO_PRELOAD, 3),
                      Row("targets", "CPU time of 100 generated programs, the worst", NO_PRELOAD, 3, worst=True)],
                     rounds=100, launches=1)


def losses():
    yield with_and_without("loss-tcp-miss", 500, "arena tcp 4K 40000",
                           Row("losses", "Buffers that never repeat, on tcp", NO_PRELOAD), "hits == 0")
    yield with_and_without("loss-tcp-keys", 500, "rekey tcp 4K",
                           Row("losses", "One buffer with a new key each time, on tcp", NO_PRELOAD, cpu=True),
                           "hits == 0 and requests == operations")
    command, claim = "unmap pin 4K", "invalidations == operations"
    yield Experiment("loss-munmap", 20, {"fimrc": Side("fimrc", f"FIMRC_USERFAULTFD=yes {command}", claim),
                                         "hooks": Side("fimrc", f"FIMRC_USERFAULTFD=no {command}", claim),
                                         "base": Side("plain", command)},
                     [Row("losses", "`munmap` of a cached 4 KiB buffer, under userfaultfd", NO_PRELOAD),
                      Row("losses", "The same with `FIMRC_USERFAULTFD=no`", NO_PRELOAD, of="hooks")])
    yield with_and_without("loss-verify", 300, "FIMRC_VERIFY=yes hit pin 1",
                           Row("losses", "A 4 KiB hit with `FIMRC_VERIFY=yes`", NO_PRELOAD),
                           "real == 0", "real == operations")


def growth_row(title, series):
    return Row("growth", title, "10 regions", LOGARITHMIC, f"{series}/{TABLE_SIZES[-1]}", f"{series}/{TABLE_SIZES[0]}")


def growth():
    """Sides are named SERIES/REGIONS. The provider pins nothing here, so that the table's part shows."""
    settings, sides = f"{RAISED} FI_PIN_PAGES=no", {}
    for regions in TABLE_SIZES:
        sides[f"fimrc/{regions}"], sides[f"ucx/{regions}"] = hit_sides("pin", regions, settings)
        sides[f"hot/{regions}"] = Side("fimrc", f"{settings} hit pin {regions} 10", only_hits(regions))
    yield Experiment("growth-hit", 5000, sides,
                     [Row("growth", "Hit on any of 1,000,000 regions", UCX, of="fimrc/1000000", against="ucx/1000000"),
                      growth_row("Hit on 10 of 1,000,000 regions", "hot")], rounds=21, launches=1, heavy=True)
    for operation in ("miss", "invalidation"):
        sides = {}
        for regions in TABLE_SIZES:
            command = f"turnover pin {regions} {operation}"
            claim = f"invalidations == operations and misses == {regions} + operations"
            sides[f"fimrc/{regions}"] = Side("fimrc", f"{settings} {command}", claim)
            sides[f"hooks/{regions}"] = Side("fimrc", f"{settings} FIMRC_USERFAULTFD=no {command}", claim)
            sides[f"ucx/{regions}"] = Side("ucx", command, f"ucx_registrations == {regions} + operations")
        title = f"{operation.capitalize()} among 1,000,000 regions"
        yield Experiment(f"growth-{operation}", 50, sides,
                         [growth_row(title, "fimrc"), growth_row(f"{title}, no userfaultfd", "hooks"),
                          Row("losses", f"{operation.capitalize()} among 1,000 regions", UCX,
                              of="fimrc/1000", against="ucx/1000")], launches=1, heavy=True)


GROUPS = (hits, other_hits, efa_hits, threads, guarded, allocations, cold_buffers, programs, slow_paths, generated, losses,
          growth, soft_roce)
EXPERIMENTS = [experiment for group in GROUPS for experiment in group()]
