import re
from xml.etree import ElementTree

import pytest

from primacy.experiments.audit import charts
from primacy.experiments.audit.figures import Curve
from primacy.render import charts as drawing
from primacy.stats.intervals import Estimate, Thirds


def about(value):
    return Estimate(value=value, low=0.8 * value, high=1.2 * value)


def curve(shares):
    return Curve(options=len(shares), choices=100, shares=list(map(about, shares)), accuracy=None, graded=None)


def labels(chart):
    return [
        text for node in ElementTree.fromstring(drawing.to_svg(chart)).findall(".//{*}text") for text in node.itertext()
    ]


def test_charts_are_valid_vega_lite():
    thirds = Thirds(first=about(0.5), middle=about(0.2), last=about(0.3))
    for chart in (charts.thirds_chart(thirds), charts.accuracy_chart([about(0.5), None] * 10, 0.5)):
        assert "vega-lite" in chart.to_dict(validate=True)["$schema"]


def test_bars_are_as_tall_as_their_shares():
    chart = charts.slot_chart(curve([0.4, 0.3, 0.2, 0.1]))
    bars = re.search(r'class="mark-rect.*?</g>', drawing.to_svg(chart))[0]
    heights = [float(height) for height in re.findall(r'd="M[^"]*?v([\d.]+)h', bars)]
    assert [height / sum(heights) for height in heights] == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.005)
    assert {"40.0%", "fair 25.0%"} <= set(labels(chart))


@pytest.mark.parametrize("width", [drawing.WIDE, drawing.NARROW])
def test_a_long_list_labels_its_ends_and_few_slots_between(width):
    slots = [int(text) for text in labels(charts.slot_chart(curve([1 / 150] * 150), width)) if text.isdigit()]
    assert (slots[0], slots[-1]) == (1, 150) and len(slots) <= 12
