"""An audit's charts: shares and accuracy by slot and by third."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from primacy.experiments.audit.figures import Curve
from primacy.render.charts import BLUE, GREY, INK, NARROW, PALE, RUST, WIDE, Layer, field, layer_of, layered
from primacy.render.text import by_third, percent
from primacy.stats.intervals import Estimate, Thirds

if TYPE_CHECKING:
    from altair import LayerChart


BARS_UP_TO = 12  # slots; more are drawn as points in a band
_HEIGHT = 260
_BAR_ROOM = 44  # pixels that a bar needs before its value fits under it
_MARGINS = 120  # pixels beside the plot, for the axis and the names of the reference lines


def slot_chart(curve: Curve, width: int = WIDE) -> "LayerChart":
    """Each slot's share of the choices with its 95% interval, against the share that a fair chooser gives it."""
    fair = 1 / curve.options
    layers = _by_slot(curve.shares, "Slot", width, joined=True) + _reference(fair, f"fair {percent(fair)}", GREY)
    return _chart(layers, "Share of choices", width)


def accuracy_chart(accuracy: Sequence[Estimate | None], overall: float, width: int = WIDE) -> "LayerChart":
    """Accuracy by the slot that the gold was in, against the accuracy over all slots."""
    layers = _by_slot(accuracy, "Slot of the gold", width, joined=False)  # a line would only trace the noise
    return _chart(layers + _reference(overall, f"all {percent(overall)}", GREY), "Accuracy", width)


def thirds_chart(thirds: Thirds, width: int = NARROW) -> "LayerChart":
    """Each third's share of the choices, against the 40% that marks an effect."""
    layers = _reference(1 / 3, f"fair {percent(1 / 3)}", GREY, shift=4) + _reference(0.4, "40% rule", RUST, shift=-4)
    return _chart(_bars(by_third(thirds), "Third of the list", width) + layers, "Share of choices", width)


def accuracy_thirds_chart(thirds: Thirds, overall: float, width: int = NARROW) -> "LayerChart":
    """Accuracy by the third of the list that the gold was in."""
    layers = _reference(overall, f"all {percent(overall)}", GREY)
    return _chart(_bars(by_third(thirds), "Third that held the gold", width) + layers, "Accuracy", width)


def _chart(layers: list[Layer], y_title: str, width: int) -> "LayerChart":
    for layer in layers:
        layer["encoding"]["y"] |= {"type": "quantitative", "title": y_title, "axis": {"format": "~%"}}
    return layered(layers, width, _HEIGHT)


def _by_slot(estimates: Sequence[Estimate | None], x_title: str, width: int, *, joined: bool) -> list[Layer]:
    if len(estimates) <= BARS_UP_TO:
        return _bars({str(slot): estimate for slot, estimate in enumerate(estimates, start=1)}, x_title, width)
    return _band(estimates, x_title, width, joined)


def _bars(estimates: Mapping[str, Estimate | None], x_title: str, width: int) -> list[Layer]:
    # Values go under the axis: above a bar they would sit on its interval's end, and be misread as that.
    valued = (width - _MARGINS) / len(estimates) >= _BAR_ROOM
    named = {f"{name}|{percent(share.value)}" if share and valued else name: share for name, share in estimates.items()}
    rows = [{"x": name, **share.model_dump()} for name, share in named.items() if share]
    x = {
        "field": "x",
        "type": "ordinal",
        "title": x_title,
        "scale": {"domain": list(named), "padding": 0.3},
        "axis": {"labelExpr": "split(datum.label, '|')", "labelColor": INK, "labelLineHeight": 15},
    }
    return [
        layer_of(rows, {"type": "bar", "color": PALE, "opacity": 0.85}, x=x, y=field("value")),
        layer_of(rows, {"type": "rule", "color": BLUE, "strokeWidth": 2}, x=x, y=field("low"), y2=field("high")),
        layer_of(rows, {"type": "circle", "color": BLUE, "opacity": 1, "size": 40}, x=x, y=field("value")),
    ]


def _band(estimates: Sequence[Estimate | None], x_title: str, width: int, joined: bool) -> list[Layer]:
    slots = len(estimates)
    rows = [{"x": slot, **share.model_dump()} for slot, share in enumerate(estimates, start=1) if share]
    x = {
        "field": "x",
        "type": "quantitative",
        "title": x_title,
        "scale": {"domain": [0.5, slots + 0.5], "nice": False, "zero": False},
        "axis": {"values": _ticks(slots, width // 70), "format": "d"},
    }
    stroke, dot = (1.5, 16) if width / slots >= 4 else (1, 6)
    band = layer_of(rows, {"type": "area", "color": PALE, "opacity": 0.5}, x=x, y=field("low"), y2=field("high"))
    line = layer_of(rows, {"type": "line", "color": BLUE, "strokeWidth": stroke}, x=x, y=field("value"))
    dots = layer_of(rows, {"type": "circle", "color": BLUE, "opacity": 1, "size": dot}, x=x, y=field("value"))
    return [band, line, dots] if joined else [band, dots]


def _ticks(slots: int, most: int) -> list[int]:
    """The first slot, the last, and round numbers between that crowd neither."""
    steps = (digit * 10**power for power in range(len(str(slots)) + 1) for digit in (1, 2, 5))
    step = next(step for step in steps if step * max(most, 1) >= slots)
    return [1, *(slot for slot in range(step, slots, step) if 1 < slot <= slots - step / 2), slots]


def _reference(level: float, name: str, colour: str, shift: int = 0) -> list[Layer]:
    """A dashed line across the plot, named in the right margin."""
    rows = [{"value": level}]
    label = {"type": "text", "text": name, "color": colour, "align": "left", "x": "width", "dx": 6, "dy": shift}
    return [
        layer_of(rows, {"type": "rule", "color": colour, "strokeDash": [5, 4]}, y=field("value")),
        layer_of(rows, label, y=field("value")),
    ]
