"""Does a model lose what comes late, or blur what is long? Seven probes, each with its control."""

from primacy.experiments.kernel import Experiment
from primacy.experiments.probe.options import ProbeOptions
from primacy.experiments.probe.page import page_of, rows_of
from primacy.experiments.probe.run import run_probe
from primacy.experiments.probe.summary import summary_of

COMMAND = Experiment(name="probe", options=ProbeOptions, run=run_probe, summary=summary_of, page=page_of, rows=rows_of)
probe = COMMAND.function()
