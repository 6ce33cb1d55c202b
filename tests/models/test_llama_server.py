import json
import shutil
from pathlib import Path

import pytest
from choosers import trials
from llama_server import llama_server
from logged import NAMES, request

import primacy

MISSING = "llama-server is not on the PATH. It comes with llama.cpp, which conda-forge has."
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("llama-server"), reason=MISSING)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as address:
        yield address


@pytest.mark.parametrize("kind", ["tools", "enum"])
def test_a_real_server_is_audited_through_its_own_grammar(url, kind):
    rows = [request("chat", kind, f"I need help with {name}.", NAMES[:3]) | {"gold": name} for name in NAMES[:3]]
    for row in rows:
        row |= {"temperature": 0, "max_tokens": 60} | ({"tool_choice": "required"} if kind == "tools" else {})
        if kind == "enum":
            schema = row["response_format"]["json_schema"]["schema"]
            del schema["properties"]["why"]
            schema |= {"required": ["team"], "additionalProperties": False}
    result = primacy.audit(rows, "openai:smollm2", base_url=url, concurrency=1, repeats=1, out="run", progress=False)
    assert result.statuses == {"ok": 6} and result.reads == {"exact": 6}
    for trial in trials(Path("run")):
        assert json.loads(trial["reply"]) == {"name" if kind == "tools" else "team": NAMES[trial["choice"]]}
