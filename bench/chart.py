"""Sum up ratios of speed, and draw them as an SVG bar chart on a logarithmic axis."""

import math
import statistics
from collections.abc import Collection
from xml.sax.saxutils import escape

WIDTH, TOP, ROW, RIGHT = 760, 64, 26, 60
INK, FAINT, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#d1d9e0", "#c2501e", "#818b98"


def text(x: float, y: float, content: str, anchor: str = "start", fill: str = INK) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{fill}">{escape(content)}</text>'


def averages(ratios: Collection[float]) -> dict[str, float]:
    return {
        "geometric mean": statistics.geometric_mean(ratios),
        "median": statistics.median(ratios),
    }


def summary(ratios: Collection[float]) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in averages(ratios).items())


def draw(title: str, caption: str, ratios: dict[str, float]) -> str:
    bars = ratios | averages(ratios.values())
    low = min(0, math.floor(math.log2(min(bars.values()))))
    high = max(1, math.ceil(math.log2(max(bars.values()))))
    left, bottom = 28 + 7 * max(map(len, bars)), TOP + ROW * len(bars)

    def x_of(power: float) -> float:
        return left + (WIDTH - RIGHT - left) * (power - low) / (high - low)

    size = f'viewBox="0 0 {WIDTH} {bottom + 32}" width="{WIDTH}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-size="15" font-weight="bold">{text(16, 26, title)}</g>',
        text(16, 46, caption, fill=FAINT),
    ]
    for power in range(low, high + 1):
        colour = GRID if power else INK
        parts.append(f'<path d="M{x_of(power):.1f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x_of(power), bottom + 18, f"{2**power:g}×", "middle", FAINT))
    for row, (name, ratio) in enumerate(bars.items()):
        y = TOP + ROW * row
        start, stop = sorted([x_of(0), x_of(math.log2(ratio))])
        colour = INK if name not in ratios else FASTER if ratio >= 1 else SLOWER
        parts += [
            text(left - 10, y + 17, name, "end"),
            f'<path d="M{start:.1f} {y + 13}H{stop:.1f}" stroke="{colour}" stroke-width="16"/>',
            text(stop + 6, y + 17, f"{ratio:.3g}×"),
        ]
    return "\n".join([*parts, "</svg>", ""])
