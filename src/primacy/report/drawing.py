"""What all charts share: their look, and the way from layers to SVG."""

import functools
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from primacy.report.text import plain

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
