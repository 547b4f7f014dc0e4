"""The page's charts, as SVG. Places are percentages, so that labels keep their size on a phone."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import floor, log10
from typing import NamedTuple
from xml.etree.ElementTree import Element

from claude_flow.memory.report import phrases
from claude_flow.memory.report.markup import tag
from claude_flow.memory.report.models import Stretch

_ROUND_TOPS = 1, 2, 3, 4, 5, 6, 8, 10
_DAY = re.compile(r"^\d{4}-\d\d-\d\d ")  # Said once, if a chart starts and ends on one day.
_BAR_WIDTH, _WIDEST_BAR = 0.72, 0.12  # Shares of a bar's place, and of the whole chart.


class Bar(NamedTuple):
    amount: float | None
    label: str
    is_partial: bool
    """Whether the amount of some of its runs is unknown."""


def learning_curve(curve: Sequence[Stretch]) -> Element:
    places = [(number + 0.5) / len(curve) for number in range(len(curve))]
    shares = [each.success.share or 0 for each in curve]
    # The band covers the whole of the first and last stretches, and so shows even for one.
    edges, ends = [0, *places, 1], [curve[0], *curve, curve[-1]]
    highs = list(zip(edges, (each.success.high or 0 for each in ends), strict=True))
    lows = list(zip(edges, (each.success.low or 0 for each in ends), strict=True))
    shapes = tag(
        "svg",
        tag("polygon", points=_points(highs + lows[::-1]), class_="band"),
        tag("polyline", points=_points(zip(places, shares, strict=True)), class_="line"),
        viewBox="0 0 100 100",
        preserveAspectRatio="none",
        aria_hidden="true",
    )
    dots = [
        tag("circle", tag("title", _describe(each)), cx=_across(place), cy=_up(share), r=4)
        for each, place, share in zip(curve, places, shares, strict=True)
    ]
    return _chart(
        "Share of first attempts that were right, from the first checked run to the last",
        *_grid(1, 4, phrases.percent),
        shapes,
        *dots,
        *_ends("Run 1", f"Run {curve[-1].last:,}"),
        *_ends(phrases.moment(curve[0].start), phrases.moment(curve[-1].end), line=2),
    )


def bars(
    title: str, series: Sequence[Bar], written: Callable[[float], str], first: str, last: str
) -> Element:
    top = _round_up(max(bar.amount or 0 for bar in series))
    width = min(_BAR_WIDTH / len(series), _WIDEST_BAR)
    marks = []
    for number, bar in enumerate(series):
        place = (number + 0.5) / len(series)
        if bar.amount is not None:
            size = {"width": _across(width), "height": _across(bar.amount / top)}
            corner = {"x": _across(place - width / 2), "y": _up(bar.amount / top)}
            kind = "partial" if bar.is_partial else "whole"
            marks.append(tag("rect", tag("title", bar.label), **corner, **size, class_=kind))
        elif bar.is_partial:
            marks.append(tag("text", "?", x=_across(place), y=_up(0), dy=-5, text_anchor="middle"))
    return _chart(title, *_grid(top, 2, written), *marks, *_ends(first, last))


def _chart(description: str, *parts: Element) -> Element:
    return tag("div", tag("svg", *parts, role="img", aria_label=description), class_="chart")


def _grid(top: float, steps: int, written: Callable[[float], str]) -> Iterator[Element]:
    for step in range(steps + 1):
        y = _up(step / steps)
        yield tag("line", x1=0, x2="100%", y1=y, y2=y)
        yield tag("text", written(top * step / steps), x=-8, y=y, dy=4, text_anchor="end")


def _ends(first: str, last: str, line: int = 1) -> Iterator[Element]:
    if last == first:
        last = ""
    elif _DAY.match(last) and _DAY.findall(last) == _DAY.findall(first):
        last = _DAY.sub("", last)
    below = f"{0.2 + 1.3 * line:.1f}em"
    yield tag("text", first, x=0, y="100%", dy=below)
    yield tag("text", last, x="100%", y="100%", dy=below, text_anchor="end")


def _describe(stretch: Stretch) -> str:
    return f"Runs {stretch.first:,} to {stretch.last:,}: {phrases.rate(stretch.success)}"


def _round_up(amount: float) -> float:
    if amount <= 0:
        return 1
    magnitude = 10.0 ** floor(log10(amount))
    return next((n * magnitude for n in _ROUND_TOPS if n * magnitude >= amount), amount)


def _points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{100 * x:.2f},{100 * (1 - y):.2f}" for x, y in points)


def _across(share: float) -> str:
    return f"{share:.2%}"


def _up(share: float) -> str:
    return _across(1 - share)
