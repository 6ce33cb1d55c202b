"""Was a log made elsewhere biased by order? It is read as a run, and its figures and page are an audit's."""

from primacy.experiments.analyze.options import AnalyzeOptions
from primacy.experiments.analyze.run import run_analyze
from primacy.experiments.audit import COMMAND as AUDIT
from primacy.experiments.kernel import Experiment

COMMAND = Experiment(
    name="analyze",
    options=AnalyzeOptions,
    run=run_analyze,
    summary=AUDIT.summary,
    page=AUDIT.page,
    rows=AUDIT.rows,
    gate=AUDIT.gate,
    reread=AUDIT.reread,
)
analyze = COMMAND.function()
