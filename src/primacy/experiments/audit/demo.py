"""An audit that needs no data and no key: the shipped messages on a small real model."""

from primacy.experiments.audit import audit
from primacy.experiments.kernel import Command
from primacy.options import CallingOptions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class DemoOptions(CallingOptions):
    """Audit SmolLM2-135M-Instruct on about 150 model-written support messages with 12 labels.

    It stops once the verdict is settled. The first run downloads the model (270 MB).
    """


COMMAND = Command(
    name="demo", options=DemoOptions, call=lambda options: audit("demo", MODEL, until="decided", **dict(options))
)
demo = COMMAND.function()
