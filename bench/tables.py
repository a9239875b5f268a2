"""The results as Markdown, with each figure beside its target."""

import math
import statistics
from collections.abc import Sequence

from bench import results as names
from bench.results import EAGER, INDUCTOR, ONNX, TAPER, THROUGH_TORCH, Contest, Results

ABSENT = "-"
MISSED = "**missed**"

Row = Sequence[str]


def number(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return ABSENT
    if value == 0 or isinstance(value, int):
        return str(int(value))
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def at_least(value: float | None, target: float) -> str:
    return f"{number(value)} {MISSED}" if value is not None and value < target else number(value)


def at_most(value: float | None, target: float) -> str:
    return f"{number(value)} {MISSED}" if value is not None and value > target else number(value)


def over(numerator: float | None, denominator: float | None, scale: float = 1) -> float | None:
    return scale * numerator / denominator if numerator is not None and denominator else None


def table(title: str, header: Row, rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"\n### {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def quartiles(ratios: Sequence[float]) -> str:
    if len(ratios) < 2:
        return ABSENT
    low, _, high = statistics.quantiles(ratios, method="inclusive")
    return f"{number(low)} to {number(high)}"


def steps(workloads: dict[str, Contest]) -> str:
    rows = [
        [
            name,
            *(number(contest.step_ms(system)) for system in (TAPER, EAGER, INDUCTOR)),
            at_least(contest.lead(), names.STEP_TARGETS[name]),
            f"{names.STEP_TARGETS[name]:g}",
            quartiles(contest.ratios(contest.faster_peer())),
        ]
        for name, contest in workloads.items()
    ]
    header = ["Workload", "Taper, ms", "Eager, ms", "Inductor, ms", "Lead", "Target", "Quartiles"]
    return table("Steps", header, rows)


def onnx(workloads: dict[str, Contest]) -> str:
    rows = [
        [name, number(contest.step_ms(ONNX)), at_least(contest.ratio(ONNX), 1)]
        for name, contest in workloads.items()
        if ONNX in contest.timings
    ]
    return table("ONNX Runtime", ["Workload", "Step, ms", "Taper's lead (target 1)"], rows)


def through_torch(workloads: dict[str, Contest]) -> str:
    rows = [
        [name, number(contest.step_ms(THROUGH_TORCH)), at_least(lead, 1), "1"]
        for name, contest in workloads.items()
        for lead in [contest.lead(THROUGH_TORCH)]
        if THROUGH_TORCH in contest.timings
    ]
    if leads := [lead for c in workloads.values() if (lead := c.lead(THROUGH_TORCH))]:
        mean = statistics.geometric_mean(leads)
        rows.append([f"Geometric mean of {len(leads)}", "", at_least(mean, 1.4), "1.4"])
    rows += [
        [f"{name} with `freeze`", number(contest.step_ms(frozen)), number(contest.lead(frozen)), ""]
        for name, contest in workloads.items()
        for frozen in [names.FROZEN_THROUGH_TORCH]
        if frozen in contest.timings
    ]
    return table("Through `torch.compile`", ["Workload", "Step, ms", "Lead", "Target"], rows)


def lead_with_equal_products(contest: Contest) -> float | None:
    """As if the peer's products were as fast as Taper's."""
    shares = map(contest.ratio, (names.TORCH_PRODUCTS, names.TAPER_PRODUCTS))
    lead, theirs, ours = contest.lead(), *shares
    return None if lead is None or theirs is None or ours is None else lead - theirs + ours


def products(workloads: dict[str, Contest]) -> str:
    large_flop = 2 * names.LARGE_SIZE**3
    libraries = (names.TAPER_PRODUCTS, names.ONEDNN_PRODUCTS, names.TORCH_PRODUCTS)
    rates, shares = [], []
    for name, contest in workloads.items():
        if names.LARGE_PRODUCT not in contest.timings:
            continue
        percent = over(contest.ratio(names.LARGE_PRODUCT), large_flop, 100 * contest.flop)
        rates.append(
            [
                name,
                number(contest.flop / 1e9),
                number(over(contest.flop, contest.step_ms(TAPER), 1e-6)),
                number(over(large_flop, contest.step_ms(names.LARGE_PRODUCT), 1e-6)),
                at_least(percent, 75),
            ]
        )
        times = [number(contest.step_ms(library)) for library in libraries]
        shares.append(
            [name, *times, number(contest.lead()), number(lead_with_equal_products(contest))]
        )
    rate_header = ["Workload", "GFLOP", "Taper's step, GFLOP/s", "oneDNN, GFLOP/s", "% (target 75)"]
    share_header = ["Workload", "Taper, ms", "oneDNN, ms", "MKL, ms", "Lead", "With equal products"]
    return table("Against one large product", rate_header, rates) + table(
        "The products alone", share_header, shares
    )


def less_one_step(first_call_s: float | None, contest: Contest) -> float | None:
    step_ms = contest.step_ms(TAPER)
    return None if first_call_s is None or step_ms is None else first_call_s - step_ms / 1e3


def first_calls(workloads: dict[str, Contest]) -> str:
    rows = []
    for name, contest in workloads.items():
        cold = contest.cold.first_call_s if contest.cold else None
        peer = contest.timings[INDUCTOR].first_call_s if INDUCTOR in contest.timings else None
        lead = at_least(over(peer, cold), 25)
        warm = contest.warm_call_s()
        before_step = number(less_one_step(warm, contest))
        rows.append([name, number(cold), number(peer), lead, at_most(warm, 0.2), before_step])
    header = ["Workload", "Taper, s", "Inductor, s", "Lead (target 25)", "Warm, s (target 0.2)"]
    return table("First calls", [*header, "Warm, less one step"], rows)


def memory(workloads: dict[str, Contest]) -> str:
    rows = []
    for name, contest in workloads.items():
        if not contest.cold or not {TAPER, EAGER} <= contest.timings.keys():
            continue
        own = contest.timings[TAPER]
        peak = max(contest.cold.peak_rss_mb, own.peak_rss_mb)
        peers = contest.timings[EAGER].peak_rss_mb
        allocations = at_most(own.system_allocations, 0)
        rows.append(
            [name, number(peak), number(peers), at_most(100 * peak / peers, 70), allocations]
        )
    header = ["Workload", "Taper, MB", "Eager, MB", "% (target 70)", "Allocations (target 0)"]
    return table("Peak memory", header, rows)


def depth(contests: dict[str, Contest]) -> str:
    depths = [names.layers_contest(layers) for layers in (names.FEW_LAYERS, names.MANY_LAYERS)]
    if not all(name in contests for name in depths):
        return ""
    both = [contests[name] for name in depths]
    cold = [less_one_step(c.cold.first_call_s if c.cold else None, c) for c in both]
    warm = [less_one_step(c.warm_call_s(), c) for c in both]
    rows = [
        [cache, number(few), number(many), at_most(over(many, few), 10)]
        for cache, (few, many) in {"Empty": cold, "Warm": warm}.items()
    ]
    header = ["Cache", *(f"{name}, s" for name in depths), "Ratio (target 10)"]
    return table("Compile time and depth", header, rows)


def eager_mode(contests: dict[str, Contest]) -> str:
    rows = []
    if contest := contests.get(names.ADDITIONS):
        own, peers = (
            over(contest.step_ms(s), names.ADDITIONS_PER_STEP, 1e3) for s in (TAPER, EAGER)
        )
        rows.append(["`a + b` on four floats, µs", at_most(own, 0.3), number(peers), "0.3"])
    if contest := contests.get(names.EAGER_GPT):
        times = [number(contest.step_ms(system)) for system in (TAPER, EAGER)]
        rows.append(["gpt-train, ms", *times, ""])
        rows.append(["gpt-train, lead", at_least(contest.ratio(EAGER), 1), "", "1"])
    return table("Eager mode", ["Uncompiled", "Taper", "PyTorch", "Target"], rows)


def report(results: Results) -> str:
    workloads = results.workloads()
    sections = (steps, onnx, products, through_torch, first_calls, memory)
    text = "".join(section(workloads) for section in sections)
    text += depth(results.contests) + eager_mode(results.contests)
    return f"{results.machine}. Missed targets: {text.count(MISSED)}.\n{text}"
