"""Does it matter where in a long prompt the passage with the answer lies, and which layout helps?"""

from primacy.experiments.depth.options import DepthOptions
from primacy.experiments.depth.page import page_of, rows_of
from primacy.experiments.depth.run import run_depth
from primacy.experiments.depth.summary import summary_of
from primacy.experiments.kernel import Experiment

COMMAND = Experiment(name="depth", options=DepthOptions, run=run_depth, summary=summary_of, page=page_of, rows=rows_of)
depth = COMMAND.function()
