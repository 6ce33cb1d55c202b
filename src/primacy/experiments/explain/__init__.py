"""Do attention sinks cause a model's position bias? The audit again, with the sink turned down."""

from primacy.experiments.explain.options import ExplainOptions
from primacy.experiments.explain.page import page_of, rows_of
from primacy.experiments.explain.run import run_explain
from primacy.experiments.explain.summary import summary_of
from primacy.experiments.kernel import Experiment

COMMAND = Experiment(
    name="explain", options=ExplainOptions, run=run_explain, summary=summary_of, page=page_of, rows=rows_of
)
explain = COMMAND.function()
