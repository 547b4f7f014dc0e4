"""What the cost charts show: dollars, or tokens if nothing is known to have cost money."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple
from xml.etree.ElementTree import Element

from claude_flow.memory.report import charts, phrases
from claude_flow.memory.report.markup import tag
from claude_flow.memory.report.models import Figures, Report, Spending

_SHORTENED = (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")
_PARTIAL = "A faded bar leaves out runs whose amount is unknown, and ? means that none is known."


class _Measure(NamedTuple):
    name: str
    of: Callable[[Figures], Spending]
    written: Callable[[float | None], str]
    sign: str

    def tick(self, amount: float) -> str:
        for size, letter in _SHORTENED:
            if amount >= size:
                return f"{self.sign}{amount / size:g}{letter}"
        whole, _, decimals = f"{amount:.8f}".rstrip("0").partition(".")
        return f"{self.sign}{whole}.{decimals:0<2}" if decimals else self.sign + whole


_DOLLARS = _Measure("Dollars", attrgetter("cost"), phrases.dollars, "$")
_TOKENS = _Measure("Tokens", attrgetter("tokens"), phrases.tokens, "")


def cost_charts(report: Report) -> list[Element]:
    measure = _DOLLARS if report.total.cost.total else _TOKENS
    if not measure.of(report.total).total:
        return []
    figures = []
    # One bar compares nothing, so it is drawn only if there is no other chart.
    if len(report.periods) > (1 if report.curve else 0):
        labels = [phrases.period(each.start, report.unit) for each in report.periods]
        sums = map(measure.of, report.periods)
        bars = [_bar(measure, at, s, s.total) for at, s in zip(labels, sums, strict=True)]
        title = f"{measure.name} by {report.unit}"
        figures.append(_figure(title, measure, bars, labels[0], labels[-1]))
    if report.curve:
        labels = [f"Runs {each.first:,} to {each.last:,}" for each in report.curve]
        sums = map(measure.of, report.curve)
        bars = [_bar(measure, at, s, s.average) for at, s in zip(labels, sums, strict=True)]
        title, last = f"{measure.name} per checked run", f"Run {report.curve[-1].last:,}"
        figures.append(_figure(title, measure, bars, "Run 1", last))
    note = [tag("p", _PARTIAL, class_="note")] if measure.of(report.total).unknown else []
    return [tag("div", *figures, class_="pair"), *note]


def _bar(measure: _Measure, name: str, spending: Spending, amount: float | None) -> charts.Bar:
    label = f"{name}: {measure.written(amount)}, from {phrases.count(spending.known, 'run')}"
    return charts.Bar(amount, label, is_partial=spending.unknown > 0)


def _figure(
    title: str, measure: _Measure, bars: list[charts.Bar], first: str, last: str
) -> Element:
    chart = charts.bars(title, bars, measure.tick, first, last)
    return tag("figure", tag("figcaption", title), chart)
