"""A results file as words, for the terminal and for the manual."""
HEADINGS = ("Case", "Against", "fimrc", "Other", "Result", "Spread", "At most", "Verdict")


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}" if value >= 0.1 \
        else f"{value:.2g}"


def duration(ns):
    scale, unit = (1e6, "ms") if ns >= 1e6 else (1e3, "µs") if ns >= 1e3 else (1, "ns")
    return f"{ns / scale:.3g} {unit}"


def verdict(row):
    return "" if row["target"] is None else "met" if row["value"] <= row["target"] else "MISSED"


def cells(record, row):
    """The columns of HEADINGS."""
    ratio = row["unit"] == "ratio"
    unit = "" if ratio else " " + row["unit"]
    return (row["title"], row["versus"].format(**record["versions"]),
            duration(row["ours"]) if ratio else "", duration(row["theirs"]) if ratio else "",
            number(row["value"]) + unit + (f" (CPU {number(row['cpu'])})" if row["cpu"] else ""),
            f"{number(row['low'])}–{number(row['high'])}",
            "" if row["target"] is None else f"{row['target']:g}{unit}", verdict(row))


def rows_in(results, section=None):
    return [(record, row) for record in results["experiments"] for row in record.get("rows", [])
            if section in (None, row["section"])]


def markdown(results, section):
    table = [HEADINGS] + [cells(record, row) for record, row in rows_in(results, section)]
    filled = [column for column in range(len(HEADINGS)) if any(line[column] for line in table[1:])]
    lines = ["| " + " | ".join(line[column] for column in filled) + " |" for line in table]
    return "\n".join([lines[0], "|---" * len(filled) + "|"] + lines[1:])


def terminal_line(name, columns):
    case, against, ours, theirs, result, spread, target, word = columns
    case = case.replace("`", "") + (f" / {against}" if against else "")
    return f"{name:19} {ours:>8} {theirs:>8} {result:>16} {spread:>12} {target:>9} {word:7} {case}"


def terminal(record):
    for outcome in ("skipped", "broken"):
        if outcome in record:
            return f"{record['name']:19} {outcome}: {record[outcome]}"
    return "\n".join(terminal_line(record["name"], cells(record, row)) for row in record["rows"])
