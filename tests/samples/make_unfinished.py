"""Have a release leave each command's run half done: `python tests/samples/make_unfinished.py FOLDER`.

Put that release's source and this project's `tests` on PYTHONPATH. `paid.json` lists the prompts that were answered
and that the whole run asks only once.
"""

import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

from commands import KEY
from scenarios import HOSTED, Service, arguments, digest, write_inputs
from tiny_models import tiny_encoder
from typer.testing import CliRunner

from primacy.cli.main import app

os.environ["OPENAI_API_KEY"] = KEY
samples = Path(sys.argv[1]).resolve()
for name in HOSTED:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), Service() as service:
        write_inputs(service)
        words = arguments(name, service, tiny_encoder(Path("encoder")))
        CliRunner().invoke(app, [*words, "--out", "whole"])
        whole = Counter(request.prompt for request in service.requests)
        service.requests.clear()
        service.lasts = whole.total() // 2
        assert CliRunner().invoke(app, words).exit_code == 3
        paid = [digest(request.prompt) for request in service.requests[: service.lasts] if whole[request.prompt] == 1]
        shutil.copytree("runs", samples / name / "runs", ignore=shutil.ignore_patterns(".lock", "*.html"))
        (samples / name / "paid.json").write_text(json.dumps(paid) + "\n")
