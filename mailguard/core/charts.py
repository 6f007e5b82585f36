"""Charts as inline SVG. They carry classes and no style of their own, so a page must also supply STYLE."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

# Told apart with the common kinds of colour blindness, on a light page and on a dark one.
_COLOURS = ("#2f86d0", "#e0641b", "#12a17a", "#c96fa5", "#c79a00", "#888888")
STYLE = """
.chart { width: 100%; height: auto; font-size: 12px; }
.chart text { fill: currentColor; }
.chart .grid { stroke: currentColor; opacity: .15; }
.chart .mark { fill: var(--series); }
.chart .line { fill: none; stroke: var(--series); stroke-width: 2; stroke-linejoin: round; }
""" + "".join(f".chart .series-{at} {{ --series: {colour}; }}\n" for at, colour in enumerate(_COLOURS))


class Layout(NamedTuple):
    """The size of the drawing, the edges of its plot, and the largest text that there is room for."""

    width: int
    height: int
    left: int
    right: int
    top: int
    bottom: int
    text: int


WIDE = Layout(560, 330, 64, 540, 32, 286, 12)
COMPACT = Layout(400, 250, 74, 376, 36, 204, 16)
"""Its text can be read when it is shrunk to a phone's width."""


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    marks: Mapping[float, str] | Mapping[int, str]
    is_logarithmic: bool = False

    @classmethod
    def linear(cls, title: str, highest: float) -> "Axis":
        """For counts: from zero to a round number, marked at whole numbers."""
        rough = max(highest / 5, 1)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        high = step * max(math.ceil(highest / step), 1)
        return cls(title, 0, high, {value: f"{value:,}" for value in range(0, high + 1, step)})

    @classmethod
    def logarithmic(cls, title: str, lowest: float, highest: float) -> "Axis":
        first = math.floor(math.log10(lowest))
        values = [10.0**power for power in range(first, max(math.ceil(math.log10(highest)), first + 1) + 1)]
        return cls(title, values[0], values[-1], {value: f"{value:g}" for value in values}, True)

    def place(self, value: float, start: float, end: float) -> float:
        """A value beyond the axis is drawn at its edge."""
        value = min(max(value, self.low), self.high)
        if self.is_logarithmic:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(start + share * (end - start), 1)


def lines(
    title: str, series: Mapping[str, Sequence[tuple[float, float]]], x: Axis, y: Axis, layout: Layout = WIDE
) -> str:
    shapes = []
    for at, points in enumerate(series.values()):
        places = [
            (x.place(across, layout.left, layout.right), y.place(up, layout.bottom, layout.top))
            for across, up in points
        ]
        if len(places) == 1:
            shapes.append('<circle class="mark {}" cx="{}" cy="{}" r="3"/>'.format(_series(at), *places[0]))
        else:
            path = " ".join(f"{across},{up}" for across, up in places)
            shapes.append(f'<polyline class="line {_series(at)}" points="{path}"/>')
    # The first series is the main one, so it goes on top.
    return _chart(title, series, x, y, reversed(shapes), layout)


def bars(
    title: str, series: Mapping[str, Sequence[int]], x: Axis, counted: str, layout: Layout = WIDE
) -> str:
    """Stacked bars. Bar i stands between i and i + 1 on the x axis."""
    stacks = list(zip(*series.values(), strict=True))
    y = Axis.linear(counted, max(map(sum, stacks), default=0))
    shapes = []
    for position, stack in enumerate(stacks):
        left, right = (
            x.place(edge, layout.left, layout.right) for edge in (position + 0.06, position + 0.94)
        )
        top: float = layout.bottom
        for at, (name, count) in enumerate(zip(series, stack, strict=True)):
            if count:
                # One message among thousands is still worth seeing.
                height = max(y.place(count, 0, layout.bottom - layout.top), 1)
                top -= height
                shapes.append(
                    f'<rect class="mark {_series(at)}" x="{left}" y="{top:.1f}" width="{right - left:.1f}" '
                    f'height="{height}"><title>{escape(name)}: {count:,}</title></rect>'
                )
    return _chart(title, series, x, y, shapes, layout)


def _chart(title: str, names: Iterable[str], x: Axis, y: Axis, shapes: Iterable[str], layout: Layout) -> str:
    parts = []
    for value, label in x.marks.items():
        across = x.place(value, layout.left, layout.right)
        parts += [
            _grid(f"M{across} {layout.top}V{layout.bottom}"),
            _text(label, across, layout.bottom + 5 + layout.text),
        ]
    for value, label in y.marks.items():
        up = y.place(value, layout.bottom, layout.top)
        parts += [_grid(f"M{layout.left} {up}H{layout.right}"), _text(label, layout.left - 7, up + 4, "end")]
    parts.append(_text(x.title, (layout.left + layout.right) / 2, layout.height - 7))
    parts.append(f'<g transform="rotate(-90)">{_text(y.title, -(layout.top + layout.bottom) / 2, 13)}</g>')
    widths = {name: 30 + 0.54 * layout.text * len(name) for name in names}
    across = max(min(layout.left, layout.width - sum(widths.values())), 0)
    for at, name in enumerate(widths):
        parts.append(f'<rect class="mark {_series(at)}" x="{across}" y="10" width="10" height="10"/>')
        parts.append(_text(name, across + 14, 19, "start"))
        across += widths[name]
    box = f"0 0 {layout.width} {layout.height}"
    return (
        f'<svg class="chart" viewBox="{box}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}{''.join(shapes)}</svg>"
    )


def _series(at: int) -> str:
    return f"series-{at % len(_COLOURS)}"


def _grid(path: str) -> str:
    return f'<path class="grid" d="{path}"/>'


def _text(text: str, x: float, y: float, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
