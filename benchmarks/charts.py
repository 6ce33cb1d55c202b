"""Save the charts on a run's page as numbered SVG files, as the results pages in docs have them.

    python benchmarks/charts.py RUN_FOLDER [--width 400]

They are left in the run's folder. It takes any run but an audit or a contest.
"""

import argparse

import primacy
from primacy.render.blocks import Chart
from primacy.render.charts import to_svg


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--width", type=int, default=400)
    options = parser.parse_args()
    result = primacy.report(options.folder)
    charts = (part for section in result._findings.sections for part in section.parts if isinstance(part, Chart))
    for number, chart in enumerate(charts, 1):
        path = result.folder / f"chart-{number}.svg"
        path.write_text(to_svg(chart.draw(options.width)), encoding="utf-8")
        print(path, chart.caption)


if __name__ == "__main__":
    main()
