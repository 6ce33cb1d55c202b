"""How much of a position bias goes when a model is trained without a sink, and nothing else changes?"""

from primacy.experiments.kernel import Experiment
from primacy.experiments.twins.options import TwinsOptions
from primacy.experiments.twins.page import page_of, rows_of
from primacy.experiments.twins.run import run_twins
from primacy.experiments.twins.summary import summary_of

COMMAND = Experiment(name="twins", options=TwinsOptions, run=run_twins, summary=summary_of, page=page_of, rows=rows_of)
twins = COMMAND.function()
