"""A chart of points with their intervals, each named beside it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from primacy.render.charts import PALE, Axis, colour_by_name, field, layer_of, layered
from primacy.stats.intervals import Estimate

if TYPE_CHECKING:
    from altair import LayerChart

HEIGHT = 420
_MARGINS = 75, 85  # pixels beside the plot and above and below it, about
_LETTER, _LINE, _OFFSET = 5.8, 13, 8  # pixels: a name's letter, its height, and its distance from the point
Box = tuple[float, float, float, float]  # left, right, bottom, top


class NamedPoint(NamedTuple):
    name: str
    x: float
    y: Estimate
    group: str  # which gives its colour


def scatter_chart(
    points: Sequence[NamedPoint],
    x_axis: Axis,
    y_axis: Axis,
    width: int,
    *,
    joined: Sequence[NamedPoint] = (),
    colours: Mapping[str, str] | None = None,
) -> "LayerChart":
    """The first points lie on top, and get the best places for their names. A line runs through `joined`."""
    forward: Callable[[float], float] = math.log if x_axis.log else float
    back: Callable[[float], float] = math.exp if x_axis.log else float
    left, right = _padded([forward(point.x) for point in points], 0.15)
    bottom, top = _padded([end for point in points for end in (point.y.low, point.y.high)], 0.05)
    across, up = (width - _MARGINS[0]) / (right - left), (HEIGHT - _MARGINS[1]) / (top - bottom)
    spots = [((forward(point.x) - left) * across, (point.y.value - bottom) * up) for point in points]
    rows = [{"label": point.name, "name": point.group, "x": point.x, **dict(point.y)} for point in points]
    plot = (0, width - _MARGINS[0], 0, HEIGHT - _MARGINS[1])
    labels = [
        rows[number] | {"label_x": back(left + x / across), "label_y": bottom + y / up, "align": align}
        for number, x, y, align in _places([point.name for point in points], spots, plot)
    ]

    def x_of(name: str) -> dict[str, Any]:
        scale = {
            "type": "log" if x_axis.log else "linear",
            "domain": [back(left), back(right)],
            "nice": False,
            "zero": False,
        }
        axis = {"format": x_axis.format, "tickCount": width // 90, "labelOverlap": True}
        return {"field": name, "type": "quantitative", "title": x_axis.title, "scale": scale, "axis": axis}

    def y_of(name: str) -> dict[str, Any]:
        scale = {"domain": [bottom, top], "nice": False, "zero": False}
        return {
            "field": name,
            "type": "quantitative",
            "title": y_axis.title,
            "scale": scale,
            "axis": {"format": y_axis.format},
        }

    at = {"x": x_of("x"), "color": colour_by_name(list(dict.fromkeys(point.group for point in points)), width)}
    if colours:
        at["color"]["scale"]["range"] = [colours[group] for group in at["color"]["scale"]["domain"]]
    line = [{"x": point.x, "value": point.y.value} for point in joined]
    leader = {"type": "rule", "strokeWidth": 0.5}
    layers = [
        layer_of(line, {"type": "line", "color": PALE}, x=x_of("x"), y=y_of("value")),
        layer_of(rows, {"type": "rule", "opacity": 0.3}, y=y_of("low"), y2=field("high"), **at),
        layer_of(labels, leader, y=y_of("value"), x2=field("label_x"), y2=field("label_y"), **at),
        layer_of(rows[::-1], {"type": "circle", "opacity": 1, "size": 50}, y=y_of("value"), **at),
    ]
    for align in ("left", "right"):
        mark = {"type": "text", "align": align, "fontSize": 11, "dx": 2 if align == "left" else -2}
        text = {"x": x_of("label_x"), "y": y_of("label_y"), "text": {"field": "label", "type": "nominal"}}
        layers.append(layer_of([label for label in labels if label["align"] == align], mark, **text))
    return layered(layers, width, HEIGHT)


def _padded(values: Sequence[float], share: float) -> tuple[float, float]:
    room = share * (max(values) - min(values)) or 0.1
    return min(values) - room, max(values) + room


def _places(
    names: Sequence[str], spots: Sequence[tuple[float, float]], plot: Box
) -> Iterator[tuple[int, float, float, str]]:
    """For each name, the nearest place that is clear of the points and of the names before it."""
    taken: list[Box] = [(x - 4, x + 4, y - 4, y + 4) for x, y in spots]
    lines = sorted(range(-int(plot[3] // _LINE), int(plot[3] // _LINE) + 1), key=abs)
    for number, (name, (x, y)) in enumerate(zip(names, spots, strict=True)):
        for line, side in itertools.product(lines, (1, -1)):
            start, height = x + side * (_OFFSET + 3 * abs(line)), y + line * _LINE
            low, high = sorted((start, start + side * _LETTER * len(name)))
            box = low, high, height - _LINE / 2 + 0.5, height + _LINE / 2 - 0.5
            inside = plot[0] <= low and high <= plot[1] and plot[2] <= box[2] and box[3] <= plot[3]
            if inside and not any(_overlap(box, other) for other in taken):
                taken.append(box)
                yield number, start, height, "left" if side > 0 else "right"
                break


def _overlap(box: Box, other: Box) -> bool:
    return box[0] < other[1] and other[0] < box[1] and box[2] < other[3] and other[2] < box[3]
