"""Draws a results file as SVG: hits beside the peers' as bars, and cost against table size as lines."""
import math
from html import escape

from experiments import TABLE_SIZES
from tables import duration

WIDTH, BARS_HEIGHT, LINES_HEIGHT = 960, 250, 290
OURS, OURS_LIGHT, UCX, LIBFABRIC, GRID, INK = "#0b62a4", "#6db3e3", "#d9731a", "#7a5aa6", "#e2e2e2", "#222"

# Each bar is (label, experiment, fimrc's side, the peer's side).
HOST_BARS = [("1 region", "hit-1", "fimrc", "base"), ("1,000", "hit-1000", "fimrc", "base"),
             ("100,000", "hit-100000", "fimrc", "base"),
             ("2 threads, one buffer", "threads-pin-same", "fimrc", "ucx"),
             ("2 threads, apart", "threads-pin-apart", "fimrc", "ucx")]
ROCE_BARS = [("1 buffer", "roce-1", "fimrc", "base"), ("1,000", "roce-1000", "fimrc", "base"),
             ("4,096, limit raised", "roce-4096", "fimrc", "roomy")]
SERIES = {"fimrc": ("fimrc", OURS), "hot": ("fimrc, 10 in use", OURS_LIGHT),
          "hooks": ("fimrc, no userfaultfd", OURS_LIGHT), "ucx": ("UCX {ucx}", UCX)}


def text(x, y, words, anchor="start", style=""):
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def box(x, y, width, height, colour):
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def heading(title, legend):
    yield text(10, 20, title, style='font-weight="bold" font-size="13"')
    x = 10
    for label, colour in legend:
        yield box(x, 30, 9, 9, colour) + text(x + 13, 39, label)
        x += 24 + 6.1 * len(label)


def bars(title, peer, colour, wanted, records):
    found = [(label, records[name], ours, theirs) for label, name, ours, theirs in wanted if name in records]
    if not found:
        return
    yield from heading(title, [("fimrc", OURS), (peer.format(**found[0][1]["versions"]), colour)])
    for place, (label, record, ours, theirs) in enumerate(found):
        top, longest = 55 + 38 * place, max(record["medians"][ours], record["medians"][theirs])
        yield text(140, top + 18, label, "end")
        for y, side, fill in ((top, ours, OURS), (top + 15, theirs, colour)):
            length = 260 * record["medians"][side] / longest
            yield box(148, y, length, 13, fill) + text(153 + length, y + 11, duration(record["medians"][side]))


def lines(title, record):
    if not record:
        return
    series = {name: [record["medians"][f"{name}/{size}"] for size in TABLE_SIZES]
              for name in SERIES if f"{name}/{TABLE_SIZES[0]}" in record["medians"]}
    yield from heading(title, [(SERIES[name][0].format(**record["versions"]), SERIES[name][1]) for name in series])
    low = math.floor(math.log10(min(map(min, series.values()))))
    high = math.floor(math.log10(max(map(max, series.values())))) + 1
    xs = [62 + 46 * step for step in range(len(TABLE_SIZES))]

    def height(value):
        return 240 - 180 * (math.log10(value) - low) / (high - low)

    for value in (10**power for power in range(low, high + 1)):
        yield box(xs[0], height(value), xs[-1] - xs[0], 1, GRID) + text(55, height(value) + 4, duration(value), "end")
    for x, label in zip(xs, ("10", "100", "1k", "10k", "100k", "1M")):
        yield text(x, 257, label, "middle")
    yield text((xs[0] + xs[-1]) / 2, 275, "regions in the table", "middle")
    for name, values in series.items():
        colour, points = SERIES[name][1], [f"{x},{height(value):.1f}" for x, value in zip(xs, values)]
        yield f'<polyline points="{" ".join(points)}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield "".join(f'<circle cx="{x}" cy="{height(y):.1f}" r="3" fill="{colour}"/>' for x, y in zip(xs, values))


def write(results, path):
    records = {record["name"]: record for record in results["experiments"] if "rows" in record}
    panels = [(0, 0, bars("A hit (each pair to its own scale)", "UCX {ucx}, bare get and put", UCX, HOST_BARS, records)),
              (WIDTH // 2, 0, bars("A hit on soft-RoCE, in an emulated machine", "libfabric {libfabric}'s cache",
                                   LIBFABRIC, ROCE_BARS, records))]
    for place, (name, title) in enumerate((("hit", "Hit"), ("miss", "Miss"), ("invalidation", "Invalidation (madvise)"))):
        panels.append((place * WIDTH // 3, BARS_HEIGHT, lines(title, records.get(f"growth-{name}"))))
    height = BARS_HEIGHT + LINES_HEIGHT
    with open(path, "w", encoding="utf-8") as file:
        file.write(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
                   f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="11" fill="{INK}">\n'
                   f'<title>fimrc beside its peers; less is better</title>\n{box(0, 0, WIDTH, height, "white")}\n')
        for x, y, shapes in panels:
            file.write(f'<g transform="translate({x} {y})">\n' + "\n".join(shapes) + "\n</g>\n")
        file.write("</svg>\n")
