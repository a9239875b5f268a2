"""One SVG chart: Taper's lead on each workload, beside its target."""

import math
from html import escape

from bench.results import STEP_TARGETS, TAPER, THROUGH_TORCH, Results
from bench.tables import number

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 120, 60, 70, 30
ROW, BAR = 34, 12
COLORS = {TAPER: "#1f5fa8", THROUGH_TORCH: "#e0a040"}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{color}"/>'


def draw(results: Results) -> str:
    """The scale is logarithmic, so bars start at the peer's speed and point left if slower."""
    leads = {
        name: {system: lead for system in COLORS if (lead := contest.lead(system))}
        for name, contest in results.workloads().items()
    }
    values = [1, 2, *(STEP_TARGETS[name] for name in leads)]
    values += [lead for row in leads.values() for lead in row.values()]
    low, high = math.floor(math.log2(min(values))), math.ceil(math.log2(max(values)))
    height = TOP + ROW * len(leads) + BOTTOM

    def x_of(value: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log2(value) - low) / (high - low)

    title = "Speed of a step, over the faster of PyTorch eager and Inductor"
    parts = [box(0, 0, WIDTH, height, "white"), text(LEFT, 24, title, 'font-size="15"')]
    for offset, (system, color) in zip((0, 90), COLORS.items(), strict=True):
        parts += [box(LEFT + offset, 40, BAR, BAR, color), text(LEFT + offset + 18, 50, system)]
    parts += [box(LEFT + 320, 38, 2, 16, "black"), text(LEFT + 330, 50, "Target")]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(x_of(tick), TOP - 4, 1, ROW * len(leads), "#888" if tick == 1 else "#ddd"))
        parts.append(text(x_of(tick), height - 14, f"{tick:g}", 'text-anchor="middle"'))
    for index, (name, row) in enumerate(leads.items()):
        y = TOP + ROW * index
        target = x_of(STEP_TARGETS[name])
        parts.append(text(LEFT - 10, y + BAR + 4, name, 'text-anchor="end"'))
        for system, lead in row.items():
            start, end = sorted((x_of(1), x_of(lead)))
            top = y if system == TAPER else y + BAR + 1
            parts.append(box(start, top, end - start, BAR, COLORS[system]))
            covers_target = system == TAPER and end < target < end + 36
            label = (target + 2 if covers_target else end) + 4
            parts.append(text(label, top + BAR - 2, number(lead), 'font-size="11"'))
        parts.append(box(target - 1, y - 3, 2, BAR + 4, "black"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        f'font-family="sans-serif" font-size="12">\n{"\n".join(parts)}\n</svg>\n'
    )
