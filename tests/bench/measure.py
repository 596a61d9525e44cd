"""Runs the sides of an experiment as worker processes, in interleaved rounds. worker.h has the protocol."""
import ctypes.util
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, field

SKIP_STATUS = 77
AMBIENT = ("FIMRC_", "FI_MR_", "FI_PIN_", "UCX_", "LD_PRELOAD")


class Skipped(Exception):
    """The experiment cannot run on this machine."""


class Broken(Exception):
    """A worker failed, or did not measure what its row claims."""


@dataclass
class Side:
    kind: str  # "fimrc", "plain" (no preload), "floor" (floor/floor.c preloaded) or "ucx"
    command: str  # the worker's arguments, after any NAME=value settings
    claim: str = "True"  # an expression over the worker's facts and the totals of fimrc's report
    count: int = 0  # operations in a round, if not the experiment's
    warm: int = None  # untimed ones before them, if not as many
    efa: bool = False  # whether the stand-in EFA device is loaded


@dataclass
class Row:
    """`of` over `against`, round by round. In the unit "bytes" it is their difference, in "ms" a 99th percentile."""

    section: str
    title: str
    versus: str
    target: float = None
    of: str = "fimrc"
    against: str = "base"
    unit: str = "ratio"
    cpu: bool = False  # also compare the processes' CPU time, which includes fimrc's threads
    worst: bool = False  # judge the worst round, not the median


@dataclass
class Experiment:
    name: str
    count: int
    sides: dict
    rows: list = field(default_factory=list)
    rounds: int = 41
    launches: int = 3  # each has its own address layout
    emulated: bool = False
    heavy: bool = False  # left out of a smoke run


class Worker:
    def __init__(self, side, paths):
        self.side = side
        self.folder = tempfile.TemporaryDirectory()
        self.report = os.path.join(self.folder.name, "report.json")
        words = shlex.split(side.command)
        env = {name: value for name, value in os.environ.items() if not name.startswith(AMBIENT)}
        env.update(word.split("=", 1) for word in words if "=" in word)
        env["FI_PROVIDER_PATH"] = f"{paths.build}/tests/provider"
        if side.kind == "fimrc":
            # A side may wait longer for its turn than the default timeout allows.
            env.update(FIMRC_STATS=self.report, FIMRC_IDLE_TIMEOUT="1000s")
            env["LD_PRELOAD"] = f"{paths.build}/libfimrc.so {env.get('LD_PRELOAD', '')}".strip()
        if "LD_PRELOAD=libtcmalloc" in side.command and not ctypes.util.find_library("tcmalloc_minimal"):
            raise Skipped("tcmalloc is not installed")
        if side.kind == "floor":
            env["LD_PRELOAD"] = f"{paths.build}/bench/floor.so"
        if side.efa:
            env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {paths.build}/tests/efa/libefa-standin.so".strip()
            env["FI_EFA_ENABLE_SHM_TRANSFER"] = "0"
        program = paths.ucx if side.kind == "ucx" else f"{paths.build}/bench/worker"
        self.errors = open(os.path.join(self.folder.name, "errors"), "w+")
        self.process = subprocess.Popen([program] + [word for word in words if "=" not in word], env=env,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors, text=True)

    def failure(self):
        status = self.process.wait()
        self.errors.seek(0)
        words = self.errors.read().strip()
        if status == SKIP_STATUS:
            return Skipped(words)
        return Broken(f"{self.side.kind} `{self.side.command}` ended with status {status}: {words}")

    def read(self):
        line = self.process.stdout.readline()
        if not line:
            raise self.failure()
        return line

    def round(self, count):
        count = self.side.count or count
        os.write(self.process.stdin.fileno(), b"%d %d\n" % (count if self.side.warm is None else self.side.warm, count))
        return float(self.read())

    def finish(self):
        """Returns the facts, once they bear out the side's claim."""
        lines = self.process.communicate()[0].split()
        if self.process.returncode:
            raise self.failure()
        facts = {name: float(value) for name, value in (line.split("=") for line in lines)}
        if os.path.exists(self.report):
            with open(self.report) as report:
                facts.update(json.load(report)["totals"])
        claim = f"preloaded == {int(self.side.kind == 'fimrc')} and ({self.side.claim})"
        try:
            holds = eval(claim, {}, facts)
        except NameError:
            holds = False
        if not holds:
            known = ", ".join(f"{name}={value:.10g}" for name, value in facts.items() if value or name in claim)
            raise Broken(f"{self.side.kind} `{self.side.command}` should show `{claim}`, but has {known}")
        return facts

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.errors.close()
        self.folder.cleanup()


def launch(experiment, paths, samples, facts):
    workers = {}
    try:
        for name, side in experiment.sides.items():
            workers[name] = Worker(side, paths)
        for worker in workers.values():
            worker.read()
        order = list(workers)
        for _ in range(experiment.rounds):
            random.shuffle(order)
            for name in order:
                samples[name].append(workers[name].round(experiment.count))
        for name, worker in workers.items():
            facts[name].append(worker.finish())
    finally:
        for worker in workers.values():
            worker.stop()


def quartiles(values):
    return statistics.quantiles(values, n=4, method="inclusive") if len(values) > 1 else values * 3


def summarise(row, samples, facts):
    ours = samples[row.of]
    result = dict(vars(row), ours=statistics.median(ours), theirs=None, cpu=None)
    if row.unit == "ms":
        ordered = sorted(sample / 1e6 for sample in ours)
        low, value, high = ordered[len(ours) // 2], ordered[len(ours) * 99 // 100], ordered[-1]
    else:
        theirs = samples[row.against]
        result["theirs"] = statistics.median(theirs)
        low, value, high = quartiles([a - b if row.unit == "bytes" else a / b for a, b in zip(ours, theirs)])
    if row.worst:
        worst = max(range(len(ours)), key=lambda index: ours[index] / theirs[index])
        value = ours[worst] / theirs[worst]
        result.update(ours=ours[worst], theirs=theirs[worst])
    if row.cpu:
        result["cpu"] = statistics.median(a["cpu_ns"] / b["cpu_ns"] for a, b in zip(facts[row.of], facts[row.against]))
    return dict(result, low=low, value=value, high=high)


def versions(facts):
    return {name: "%d.%d" % (each[f"{name}_major"], each[f"{name}_minor"])
            for side in facts.values() for each in side for name in ("ucx", "libfabric") if f"{name}_major" in each}


def run(experiment, paths):
    """Returns the experiment's record in the results file."""
    samples = {name: [] for name in experiment.sides}
    facts = {name: [] for name in experiment.sides}
    try:
        for _ in range(experiment.launches):
            launch(experiment, paths, samples, facts)
    except Skipped as reason:
        return {"name": experiment.name, "skipped": str(reason)}
    except (Broken, BrokenPipeError) as reason:
        return {"name": experiment.name, "broken": str(reason)}
    return {"name": experiment.name, "versions": versions(facts),
            "rows": [summarise(row, samples, facts) for row in experiment.rows],
            "medians": {name: statistics.median(values) for name, values in samples.items()},
            "facts": {name: each[-1] for name, each in facts.items()}}
