"""Which FS-style graph has the best fidelity, within bounds on its mixing time and its degree?"""

from primacy.experiments.graph_search.options import SearchOptions
from primacy.experiments.graph_search.page import page_of, rows_of
from primacy.experiments.graph_search.run import run_graph_search
from primacy.experiments.graph_search.summary import summary_of
from primacy.experiments.kernel import Experiment

COMMAND = Experiment(
    name="graph search", options=SearchOptions, run=run_graph_search, summary=summary_of, page=page_of, rows=rows_of
)
graph_search = COMMAND.function()
