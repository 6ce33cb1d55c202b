"""Run the command in a process of its own, as users do."""

import csv
import os
import subprocess
import sys
from pathlib import Path

KEY = "sk-test-0123456789abcdefghij"
# Importing torch fails in every command here: none of them may need it.
PROGRAM = "import sys; sys.modules.update(torch=None, transformers=None); from primacy.cli.main import main; main()"
NO_CHARTS = "from primacy.render import html; html._svg = lambda chart, wide: ''; "  # drawing is half a command's time


def start(*arguments, env=None, charts=False, **options):
    command = [sys.executable, "-c", NO_CHARTS * (not charts) + PROGRAM, *map(str, arguments)]
    env = os.environ | {"OPENAI_API_KEY": KEY} | (env or {})
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def primacy(*arguments, **options):
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=120)
    assert "Traceback" not in err
    assert KEY not in out + err
    return process.returncode, out, err


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
