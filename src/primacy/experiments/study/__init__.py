"""Which effects do many models show on many data sets, and can they be predicted?"""

from primacy.experiments.kernel import Experiment
from primacy.experiments.study.options import StudyOptions
from primacy.experiments.study.page import page_of, rows_of
from primacy.experiments.study.run import run_study
from primacy.experiments.study.summary import summary_of

COMMAND = Experiment(name="study", options=StudyOptions, run=run_study, summary=summary_of, page=page_of, rows=rows_of)
study = COMMAND.function()
