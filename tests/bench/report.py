"""Markdown tables and a chart, in the form that docs/performance.md shows them."""

from html import escape
from math import log2
from statistics import median

from .baseline import Change
from .figures import Figure
from .rounds import Outcome

OUTCOME_HEADER = "| Work | Anabranch | Against | Theirs | Ratio | Goal |\n|---|---|---|---|---|---|"
CHANGE_HEADER = "| Measure | This build | Baseline | Ratio |\n|---|---|---|---|"
FIGURE_HEADER = "| Measure | Figure | Goal |\n|---|---|---|"


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(figures: list[float], unit: str) -> str:
    return f"{_number(median(figures))} {unit} ({_number(min(figures))} to {_number(max(figures))})"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _verdict(is_met: bool) -> str:
    return "" if is_met else ", **missed**"


def outcome_row(outcome: Outcome) -> str:
    work = outcome.comparison
    ours, theirs = _spread(outcome.ours, work.unit), _spread(outcome.theirs, work.unit)
    goal = f"{'≤' if work.is_latency else '≥'} {work.goal}{_verdict(outcome.is_met)}"
    ratio = f"{outcome.ratio:.2f}"
    return _row(work.work, ours, work.peer, theirs, ratio, "" if work.goal is None else goal)


def change_row(change: Change) -> str:
    new, old = median(change.new), median(change.old)
    ratio = f"{new / old:.2f}" if old else "none"
    if change.is_worse:
        is_size = change.unit.endswith("iB")
        ratio += ", **larger**" if is_size else ", **slower**"
        ratio += "" if change.is_worse_in_every_round else ", though the ranges overlap"
    spreads = (_spread(figures, change.unit) for figures in (change.new, change.old))
    return _row(change.what, *spreads, ratio)


def figure_row(figure: Figure) -> str:
    limits = [("≤", figure.at_most), ("≥", figure.at_least)]
    goal = " ".join(f"{sign} {limit}" for sign, limit in limits if limit is not None)
    value = f"{_number(figure.value)} {figure.unit}"
    return _row(figure.what, value, goal + _verdict(figure.is_met))


def chart(outcomes: list[Outcome]) -> str:
    """Bars from a line of parity, on a scale of doublings, where right is faster."""
    parity, doubling, line = 450, 52, 28
    height = line * (len(outcomes) + 2)
    shapes = [f'<rect width="760" height="{height}" fill="white"/>']
    for power in range(-2, 6):
        x, grey = parity + power * doubling, "#ddd" if power else "#333"
        shapes.append(f'<path d="M{x} 8V{height - 2 * line + 10}" stroke="{grey}"/>')
        shapes.append(_text(x, height - line - 2, "middle", f"{2**power}x"))
    shapes.append(_text(parity, height - 10, "middle", "times as fast as what it is set against"))
    for index, outcome in enumerate(outcomes):
        work, y = outcome.comparison, 12 + index * line
        speed = 1 / outcome.ratio if work.is_latency else outcome.ratio
        length, colour = log2(speed) * doubling, "#1a7f64" if outcome.is_met else "#c2410c"
        bar = f"M{parity} {y}h{length:.0f}v18H{parity}z"
        shapes.append(f'<path d="{bar}" fill="{colour}"/>')
        shapes.append(_text(8, y + 14, "start", f"{work.work} / {work.peer}"))
        shapes.append(_text(parity + max(length, 0) + 6, y + 14, "start", f"{speed:.2f}x"))
    frame = f'viewBox="0 0 760 {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
