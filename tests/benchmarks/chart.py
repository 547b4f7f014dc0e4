"""Speed relative to each peer, as bars on a logarithmic axis."""

from math import log10

from tests.benchmarks.harness import figure


def draw(speedups):
    def x(ratio):
        return round(460 + 85 * log10(ratio))

    bottom = 44 + 28 * len(speedups)
    parts = [
        '<text x="12" y="22" font-weight="bold">Speed relative to each peer (1× is level)</text>'
    ]
    for tick in (0.1, 1, 10, 100, 1000, 10_000):
        colour = "#444" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} 36V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:,}×</text>')
    for number, (work, peer, ratio) in enumerate(speedups):
        y, (left, right) = 44 + 28 * number, sorted([x(1), x(ratio)])
        colour = "#2a7ab0" if ratio >= 1 else "#d1772b"
        parts.append(
            f'<text x="12" y="{y + 14}">{work} <tspan fill="#666">vs {peer}</tspan></text>'
        )
        parts.append(
            f'<rect x="{left}" y="{y}" width="{right - left}" height="18" fill="{colour}"/>'
        )
        parts.append(f'<text x="{right + 6}" y="{y + 14}">{figure(ratio)}×</text>')
    frame = f'width="880" height="{bottom + 28}" font-family="sans-serif" font-size="13"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *parts, "</svg>\n"]
    )
