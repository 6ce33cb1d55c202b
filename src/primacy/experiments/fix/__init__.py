"""Which remedy works for this model and data, and what does it cost?"""

from primacy.experiments.fix.options import FixOptions
from primacy.experiments.fix.page import page_of, rows_of
from primacy.experiments.fix.run import run_fix
from primacy.experiments.fix.summary import summary_of
from primacy.experiments.kernel import Experiment

COMMAND = Experiment(name="fix", options=FixOptions, run=run_fix, summary=summary_of, page=page_of, rows=rows_of)
fix = COMMAND.function()
