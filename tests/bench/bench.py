"""Runs the benchmarks, prints their table, and writes the results and a plot. Fails only if a row is broken."""
import argparse
import datetime
import fnmatch
import json
import os
import platform
import shlex
import subprocess
import sys

import measure
import plot
import tables
from experiments import EXPERIMENTS

HERE = os.path.dirname(os.path.abspath(__file__))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", required=True, type=os.path.abspath)
    parser.add_argument("--ucx", required=True, type=os.path.abspath, help="the worker built on UCX")
    parser.add_argument("--results", help="the file to write; without it, one JSON record a line on stdout")
    parser.add_argument("--smoke", action="store_true", help="check the quick rows' claims, in too few rounds to time")
    parser.add_argument("--host", action="store_true", help="leave out the rows that need the emulated machine")
    parser.add_argument("rows", nargs="*", help="shell patterns for the rows' names")
    arguments = parser.parse_args()
    names = [experiment.name for experiment in EXPERIMENTS]
    for pattern in arguments.rows:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no row matches {pattern}. The rows are: {' '.join(names)}")
    return arguments


def choose(arguments):
    chosen = [each for each in EXPERIMENTS if any(fnmatch.fnmatch(each.name, row) for row in arguments.rows or ["*"])]
    if arguments.smoke:
        chosen = [each for each in chosen if not each.heavy]
        for each in chosen:
            each.launches, each.rounds = 1, min(each.rounds, 3)
    return [each for each in chosen if not (each.emulated and (arguments.host or arguments.smoke))]


def run_emulated(names, arguments):
    """This program runs again inside the machine, so that the rounds interleave there."""
    command = [sys.executable, "-B", f"{HERE}/bench.py", "--build", arguments.build, "--ucx", arguments.ucx, *names]
    machine = subprocess.run([f"{HERE}/../harness/vm/rdma-vm", shlex.join(command)], capture_output=True,
                             text=True, env=dict(os.environ, VM_TIMEOUT="600"))
    if machine.returncode == 0:
        return [json.loads(line) for line in machine.stdout.splitlines() if line.startswith("{")]
    outcome = "skipped" if machine.returncode == measure.SKIP_STATUS else "broken"
    return [{"name": name, outcome: (machine.stderr + machine.stdout).strip()} for name in names]


def run_all(chosen, arguments):
    yield from (measure.run(each, arguments) for each in chosen if not each.emulated)
    emulated = [each.name for each in chosen if each.emulated]
    if emulated:
        yield from run_emulated(emulated, arguments)


def describe_machine():
    with open("/proc/cpuinfo") as cpuinfo:
        models = [line.split(":")[1].strip() for line in cpuinfo if line.startswith("model name")]
    return {"date": str(datetime.date.today()), "processor": models[0] if models else platform.machine(),
            "cores": len(os.sched_getaffinity(0)), "kernel": ".".join(platform.release().split(".")[:2]),
            "glibc": platform.libc_ver()[1], "load": os.getloadavg()[0]}


def main():
    arguments = parse_arguments()
    chosen = choose(arguments)
    if not arguments.results:
        for each in chosen:
            print(json.dumps(measure.run(each, arguments)))
        return 0

    results = {"machine": describe_machine(), "complete": len(chosen) == len(EXPERIMENTS), "experiments": []}
    if not arguments.smoke:
        print(tables.terminal_line("Row", tables.HEADINGS))
    for record in run_all(chosen, arguments):
        results["experiments"].append(record)
        if not (arguments.smoke and "rows" in record):
            print(tables.terminal(record), flush=True)
    picture = os.path.splitext(arguments.results)[0] + ".svg"
    with open(arguments.results, "w") as file:
        json.dump(results, file, indent=1)
    plot.write(results, picture)

    checked, skipped, broken = (sum(key in record for record in results["experiments"])
                                for key in ("rows", "skipped", "broken"))
    print(f"{checked} measured what they claim, {skipped} skipped, {broken} broken")
    if not arguments.smoke:
        verdicts = [tables.verdict(row) for _, row in tables.rows_in(results)]
        print(f"{verdicts.count('met')} targets met, {verdicts.count('MISSED')} missed, at a load of "
              f"{results['machine']['load']:.1f}. Wrote {arguments.results} and {picture}")
    forbidden_skips = skipped and os.environ.get("TEST_NO_SKIPS") == "1"
    return 1 if broken or forbidden_skips else 0


if __name__ == "__main__":
    sys.exit(main())
