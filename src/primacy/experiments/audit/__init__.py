"""Does the order of the options change a model's answers?"""

from primacy.experiments.audit.doubts import reread
from primacy.experiments.audit.options import AuditOptions, GateOptions
from primacy.experiments.audit.page import page_of, rows_of
from primacy.experiments.audit.run import run_audit
from primacy.experiments.audit.summary import gate_failures, summary_of
from primacy.experiments.kernel import Experiment, Gate

COMMAND = Experiment(
    name="audit",
    options=AuditOptions,
    run=run_audit,
    summary=summary_of,
    page=page_of,
    rows=rows_of,
    gate=Gate(GateOptions, gate_failures),
    reread=reread,
)
audit = COMMAND.function()
