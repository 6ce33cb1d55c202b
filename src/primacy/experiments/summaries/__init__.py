"""Does an article's place in a list change how much of the summary it gets?"""

from primacy.experiments.kernel import Experiment
from primacy.experiments.summaries.options import SummariesOptions
from primacy.experiments.summaries.page import page_of, rows_of
from primacy.experiments.summaries.run import run_summaries
from primacy.experiments.summaries.summary import summary_of

COMMAND = Experiment(
    name="summaries", options=SummariesOptions, run=run_summaries, summary=summary_of, page=page_of, rows=rows_of
)
summaries = COMMAND.function()
