"""Run `primacy explain` on the Banking77 items of a seeded subset of its labels, and draw the dose curve.

    python benchmarks/dose_curves.py MODEL [--labels 20] [--limit 400] [--side-limit 100] [--data-dir DIR]

The same command again resumes. The chart is left beside the report, as doses.svg.
"""

import argparse
import logging

import primacy
from primacy.data.items import sample_key
from primacy.data.loader import load_dataset
from primacy.experiments.explain.page import dose_chart
from primacy.render.charts import NARROW, to_svg


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--labels", type=int, default=20)
    parser.add_argument("--limit", type=int, default=400)
    parser.add_argument("--side-limit", type=int, default=100)
    parser.add_argument("--side-arms")
    parser.add_argument("--doses")
    parser.add_argument("--dtype")
    parser.add_argument("--data-dir", help="Banking77's own files, instead of the Hub")
    options = vars(parser.parse_args())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("primacy").setLevel(logging.INFO)

    dataset = load_dataset("banking77", data_dir=options.pop("data_dir"))
    labels = sorted(dataset.labels, key=lambda label: sample_key(label, 0))[: options.pop("labels")]
    rows = [{"id": item.id, "text": item.text, "intent": item.options[item.gold]} for item in dataset.items]
    result = primacy.explain([row for row in rows if row["intent"] in labels], **options)
    (result.folder / "doses.svg").write_text(to_svg(dose_chart(result.summary, NARROW)), encoding="utf-8")
    print(result, result.report, sep="\n")


if __name__ == "__main__":
    main()
