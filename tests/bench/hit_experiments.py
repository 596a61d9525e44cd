"""The experiments on hits that are not the commonest one."""
from measure import Experiment, Row, Side

UCX = "UCX {ucx}"
FORMS = {"slice": "Hit on a slice", "regattr": "Hit through fi_mr_regattr", "context": "Hit with a new context each time"}


def other_hits():
    for form, title in FORMS.items():
        # Only a slice means anything to UCX. For the others it makes its ordinary hit.
        sides = {"fimrc": Side("fimrc", f"hit_by pin {form}", "hits >= operations and misses == 1 and bypasses == 0"),
                 "base": Side("ucx", f"hit_by pin {form}", "ucx_registrations == 1")}
        yield Experiment(f"hit-{form}", 20000, sides, [Row("targets", title, UCX, 1.0)])


def efa_hits():
    """Without FI_MR_LOCAL, EFA up to libfabric 2.1 serves the program from a cache of its own."""
    versus = "libfabric {libfabric}'s cache"
    for name, case, words, target in (("1", "hit {} 1", "one thread", 0.25), ("2", "threads {} 1 same", "two threads", 0.05)):
        sides = {"fimrc": Side("fimrc", case.format("efa"), "hits >= operations and misses <= 2", efa=True),
                 "base": Side("plain", case.format("efa-implicit"), "efa_pins <= 2", count=3000, efa=True)}
        yield Experiment(f"efa-{name}", 20000, sides, [Row("targets", f"Hit on the EFA stand-in, {words}", versus, target)],
                         rounds=21)
