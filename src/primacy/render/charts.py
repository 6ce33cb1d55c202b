"""Charts, as Altair specifications that vl-convert draws without a browser."""

import functools
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from primacy.render.text import plain
from primacy.stats.intervals import Estimate

if TYPE_CHECKING:
    from altair import LayerChart


WIDE, NARROW = 800, 320  # pixels, axes included
BLUE, PALE, INK, GREY, RUST = "#2b5c9e", "#a9c3e6", "#1c2530", "#5b6673", "#b4451f"
_FIT = {"type": "fit", "contains": "padding"}
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "text": {"fontSize": 12, "color": INK},
    "axis": {
        "labelFontSize": 12,
        "labelColor": GREY,
        "titleFontSize": 12,
        "titleColor": GREY,
        "titleFontWeight": 400,
    },
    "axisX": {"grid": False, "labelAngle": 0, "domainColor": "#c3cad3", "tickColor": "#c3cad3", "titlePadding": 8},
    "axisY": {"domain": False, "ticks": False, "gridColor": "#eceff3", "labelPadding": 6, "tickCount": 5},
}

Layer = dict[str, Any]


def to_svg(chart: "LayerChart") -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(_printable(chart.to_dict(validate=False)), allowed_base_urls=[])


def to_pdf(chart: "LayerChart") -> bytes:
    import vl_convert

    return vl_convert.svg_to_pdf(to_svg(chart))


@functools.cache
def can_draw() -> bool:
    """The library's JavaScript engine reserves tens of gigabytes of addresses, and ends the process if it cannot."""
    if sys.platform == "win32":
        return True
    import resource

    if all(
        resource.getrlimit(kind)[0] == resource.RLIM_INFINITY for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    ):
        return True
    trial = "import vl_convert; vl_convert.vegalite_to_svg({'data': {'values': []}, 'mark': 'bar'})"
    return subprocess.run([sys.executable, "-c", trial], capture_output=True, check=False).returncode == 0


def _printable(part: Any) -> Any:
    """SVG is XML, which has no way to write a control character."""
    if isinstance(part, dict):
        return {name: _printable(value) for name, value in part.items()}
    if isinstance(part, list | tuple):
        return list(map(_printable, part))
    return plain(part) if isinstance(part, str) else part


def layered(layers: list[Layer], width: int, height: int) -> "LayerChart":
    import altair

    # Validating each layer costs more than drawing it, so the tests validate instead.
    with altair.utils.schemapi.debug_mode(False):
        drawn = [
            altair.Chart(layer["data"], mark=layer["mark"], encoding=altair.FacetedEncoding(**layer["encoding"]))
            for layer in layers
        ]
        return altair.LayerChart(layer=drawn, width=width, height=height, config=_STYLE, autosize=_FIT)


def layer_of(rows: Sequence[Mapping[str, object]], mark: Mapping[str, object], **encoding: object) -> Layer:
    # Describing every mark to screen readers would double the page; its tables give the same figures.
    return {"data": {"values": rows}, "mark": {**mark, "aria": False}, "encoding": encoding}


def field(name: str) -> dict[str, object]:
    return {"field": name}


# Charts of any figures: lines with their bands, and intervals side by side.

_COLOURS = (BLUE, GREY, RUST, "#1d8a6b", "#8a5fbf", "#c9a227", "#3aa6c9", "#c9508f")
_ROW = 22  # pixels

Series = Mapping[str, Sequence[tuple[float | str, Estimate | float]]]


class Axis(NamedTuple):
    title: str
    format: str = "~%"
    log: bool = False


def lines_chart(series: Series, x_axis: str | Axis, y_axis: Axis, width: int) -> "LayerChart":
    """Lines beyond the eighth repeat the colours. Points named by text stand at equal steps, in the order given."""
    rows: list[dict[str, Any]] = [
        {"name": name, "x": x, **(y.model_dump() if isinstance(y, Estimate) else {"value": y})}
        for name, points in series.items()
        for x, y in points
    ]
    x_title, x_format, x_log = Axis(x_axis, "d") if isinstance(x_axis, str) else x_axis
    x: dict[str, Any] = {"field": "x", "title": x_title, "type": "quantitative"}
    x["scale"] = {"nice": False, **({"type": "log"} if x_log else {"zero": False})}
    x["axis"] = {"format": x_format, "tickCount": width // 70} | ({"tickMinStep": 1} if x_format == "d" else {})
    if x_log:
        x["axis"] |= {"values": sorted({row["x"] for row in rows}), "labelOverlap": "greedy"}
    if isinstance(rows[0]["x"], str):
        x = {"field": "x", "title": x_title, "type": "ordinal", "sort": None}
        x["scale"] = {"type": "point", "padding": 0.15, "domain": list(dict.fromkeys(row["x"] for row in rows))}
    colour = colour_by_name(list(series), width)
    scale = {"scale": {"type": "log", "nice": False}} if y_axis.log else {}
    banded, dot = [row for row in rows if "low" in row], 30 if len(rows) < 40 else 10
    layers = [
        layer_of(
            banded, {"type": "area", "opacity": 0.15}, x=x, y=field("low") | scale, y2=field("high"), color=colour
        ),
        layer_of(rows, {"type": "line", "strokeWidth": 1.8}, x=x, y=field("value") | scale, color=colour),
        layer_of(rows, {"type": "circle", "opacity": 1, "size": dot}, x=x, y=field("value") | scale, color=colour),
    ]
    for layer in layers:
        layer["encoding"]["y"] |= {"type": "quantitative", "title": y_axis.title, "axis": {"format": y_axis.format}}
    return layered(layers[not banded :], width, 300)


def colour_by_name(names: list[str], width: int) -> dict[str, Any]:
    columns = max(width // (8 * max(map(len, names)) + 40), 1)
    legend = {"orient": "top", "title": None, "labelFontSize": 12, "labelLimit": 0, "columns": columns}
    return {
        "field": "name",
        "type": "nominal",
        "scale": {"domain": names, "range": list(_COLOURS)},
        "legend": legend | {"symbolOpacity": 1} if len(names) > 1 else None,
    }


def intervals_chart(estimates: Mapping[str, Estimate], x_title: str, width: int) -> "LayerChart":
    """One row a figure, in points. Those whose interval leaves out zero stand out."""
    rows = [
        {"name": name, "colour": RUST if figure.low > 0 or figure.high < 0 else GREY, **{k: 100 * v for k, v in figure}}
        for name, figure in estimates.items()
    ]
    y = {
        "field": "name",
        "type": "nominal",
        "title": None,
        "scale": {"domain": list(estimates)},
        "axis": {"grid": False},
    }
    colour = {"field": "colour", "type": "nominal", "scale": None}

    def x(name: str) -> dict[str, object]:
        return {"field": name, "type": "quantitative", "title": x_title, "axis": {"tickCount": width // 90}}

    layers = [
        layer_of([{"value": 0}], {"type": "rule", "color": GREY, "strokeDash": [5, 4]}, x=x("value")),
        layer_of(rows, {"type": "rule", "strokeWidth": 2}, x=x("low"), x2=field("high"), y=y, color=colour),
        layer_of(rows, {"type": "circle", "opacity": 1, "size": 50}, x=x("value"), y=y, color=colour),
    ]
    return layered(layers, width, _ROW * len(rows) + 60)


# A chart of a grid, each cell shaded by its value.


class Side(NamedTuple):
    title: str
    along: int | Sequence[str] | None = None  # the positions that its cells divide, or their names; else their numbers


def map_chart(
    grid: Sequence[Sequence[float | None]],
    rows: Side,
    columns: Side,
    shade: Axis,
    width: int,
    *,
    top: float | None = None,
    square: bool = False,
) -> "LayerChart":
    """Shades run from 0 to `top`, by default the largest value. A `square` map is of edges, so its zeros are blank."""
    counts = {"y": len(grid), "x": len(grid[0])}
    sides = {"y": rows, "x": columns}
    cells = [
        {"value": value, **_place("y", rows, y, counts["y"]), **_place("x", columns, x, counts["x"])}
        for y, row in enumerate(grid)
        for x, value in enumerate(row)
        if value or not (square or value is None)
    ]
    encoding: dict[str, Any] = {}
    for name, side in sides.items():
        encoding[name] = {"field": name, "title": side.title, "axis": {"labelOverlap": True, "grid": False}}
        if isinstance(side.along, int):
            scale = {"domain": [0, side.along], "nice": False, "reverse": name == "y"}
            encoding[name] |= {"type": "quantitative", "scale": scale}
            encoding[name]["axis"] |= {"format": ",d", "tickMinStep": 1, "tickCount": 5}
            encoding[f"{name}2"] = field(f"{name}2")
        else:
            encoding[name] |= {"type": "ordinal", "scale": {"domain": list(side.along or range(counts[name]))}}
    largest = top or max((cell["value"] for cell in cells), default=0) or 1
    colour = {
        "field": "value",
        "type": "quantitative",
        "scale": {"domain": [0, largest], "range": ["#c9d9ee" if square else "#f5f7fa", "#12386b"], "clamp": True},
        "legend": {"title": shade.title or None, "format": shade.format, "labelFontSize": 12, "gradientThickness": 10},
    }
    layer = layer_of(cells, {"type": "rect"}, color=colour, **encoding)
    if square:
        return layered([layer], min(width, 520), min(width, 520) - 70)
    return layered([layer], width, min(max(_ROW * len(grid) + 50, 200), 420))


def heads_chart(values: Sequence[Sequence[float]], width: int) -> "LayerChart":
    """A share for each layer's heads."""
    return map_chart(list(zip(*values, strict=True)), Side("Head"), Side("Layer"), Axis("", "%"), width, top=1)


def _place(name: str, side: Side, index: int, cells: int) -> dict[str, Any]:
    if isinstance(side.along, int):
        return {name: -(-index * side.along // cells), f"{name}2": -(-(index + 1) * side.along // cells)}
    return {name: side.along[index] if side.along else index}
