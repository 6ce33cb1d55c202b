"""A small job for each stored format, and the command as a shell would run it. Nothing here knows primacy's insides."""

import io
import json
import runpy
import shlex
import sys
from contextlib import redirect_stdout
from unittest import mock

HOSTED = "--model openai:m --base-url {url} --concurrency 1"
TWINS = (
    "twins smoke --set layers=1 --set width=8 --set mlp=8 --set vocabulary=300 --set steps=4 --set tracks=1 "
    "--set warmup=0 --limit 2"
)
JOBS = {
    "audit-hosted": f"audit data.csv --template prompt.j2 {HOSTED}",
    "audit-local": "audit data.csv --model model --limit 12",
    "audit-chat": "audit data.csv --model model --answer letter --design paper --scores all --limit 6 --seed 3",
    "judge": "audit pairs.jsonl --judge --options a,b --model model",
    "analyze": "analyze log.csv",
    "fix-hosted": f"fix data.csv --template prompt.j2 --fixes vote-3,attend-last {HOSTED}",
    "fix-local": "fix data.csv --model model --fixes slot-prior,average-3,scaled-sink",
    "depth-hosted": f"depth questions.jsonl --lengths 3 --depths 3 {HOSTED}",
    "depth-local": "depth key-value --model model --lengths 3 --depths 3 --limit 3 --tactics edges --max-tokens 4",
    "summaries": f"summaries data.csv --encoder encoder --articles 3 --limit 4 --directives attend-last {HOSTED}",
    "study": "study study.yaml",
    "sinks": "sinks --model model --tokens 16 --limit 4 --stream 160 --window 16",
    "explain": "explain data.csv --model model --limit 4 --doses 0.5 --side-arms untrained",
    "probe": "probe copy,collapse,squashing --model model --lengths 4 --tokens 16 --limit 2",
    "twins": TWINS,
    "graph": "graph fs --nodes 16 --layers 2",
    "graph-search": "graph search --nodes 32,64 --candidates 30",
}


def command(line, **values):
    """The exit status, and what went to standard output."""
    words, printed = [word.format(**values) for word in shlex.split(line)], io.StringIO()
    with mock.patch.object(sys, "argv", ["primacy", *words]), redirect_stdout(printed):
        try:
            runpy.run_module("primacy", run_name="__main__")
        except SystemExit as ended:
            return ended.code or 0, printed.getvalue()
    return 0, printed.getvalue()


def summary_of(line, **values):
    status, printed = command(f"{line} --json", **values)
    assert status == 0
    return json.loads(printed)
