"""How well does a pattern of attention carry each position to the last?"""

from primacy.experiments.graph.options import GraphOptions
from primacy.experiments.graph.page import page_of, rows_of
from primacy.experiments.graph.run import run_graph
from primacy.experiments.graph.summary import summary_of
from primacy.experiments.kernel import Experiment

COMMAND = Experiment(name="graph", options=GraphOptions, run=run_graph, summary=summary_of, page=page_of, rows=rows_of)
graph = COMMAND.function()
