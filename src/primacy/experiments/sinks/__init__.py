"""Does a model have attention sinks, where do they sit, and what do they do for it?"""

from primacy.experiments.kernel import Experiment
from primacy.experiments.sinks.options import SinksOptions
from primacy.experiments.sinks.page import page_of, rows_of
from primacy.experiments.sinks.run import run_sinks
from primacy.experiments.sinks.summary import summary_of

COMMAND = Experiment(name="sinks", options=SinksOptions, run=run_sinks, summary=summary_of, page=page_of, rows=rows_of)
sinks = COMMAND.function()
