"""publish.py RESULTS PAGE: rewrites the page's generated passages, and the plot beside it, from a full run."""
import json
import os
import re
import sys

import plot
import tables

MACHINE = ("Taken on {date} on {cores} cores ({processor}), with Linux {kernel}, glibc {glibc}, libfabric {libfabric} "
           "and UCX {ucx}. The load average at the start was {load:.1f}.")


def passage(name, results):
    if name != "machine":
        return tables.markdown(results, name)
    records = results["experiments"]
    versions = {key: value for record in records for key, value in record.get("versions", {}).items()}
    skipped = [f" `{record['name']}` was skipped: {record['skipped']}." for record in records if "skipped" in record]
    return MACHINE.format(**results["machine"], **versions) + "".join(skipped)


def main(results_path, page_path):
    with open(results_path) as file:
        results = json.load(file)
    if not results["complete"] or any("broken" in record for record in results["experiments"]):
        sys.exit(f"{results_path} lacks rows or has broken ones: run `make bench` with no ROWS first")
    with open(page_path, encoding="utf-8") as file:
        page = file.read()
    page = re.sub(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
                  lambda match: f"{match[1]}{passage(match[2], results)}\n{match[3]}", page, flags=re.DOTALL)
    with open(page_path, "w", encoding="utf-8") as file:
        file.write(page)
    plot.write(results, os.path.splitext(page_path)[0] + ".svg")


if __name__ == "__main__":
    main(*sys.argv[1:])
