"""An audit of logged requests sends each as it was logged, but for the order of one list."""

import json
from enum import Enum
from pathlib import Path

import pytest
from choosers import trials
from commands import KEY
from logged import APIS, KINDS, MODELS, NAMES, request, shown_in, tool, write_log
from mock_server import MockServer, output, output_text, tool_call
from pydantic import BaseModel

import primacy


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, KEY)


class FirstSlot(MockServer):
    """Answers with whatever a request lists first."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def respond(self, received):
        first = shown_in(received.body)[0]
        replies = {"enum": json.dumps({"why": "It is not sales or billing.", "team": first}), "numbered": "1"}
        answer = tool_call(received.path, first) if self.kind == "tools" else replies.get(self.kind, first)
        one = MockServer(lambda prompt: answer)
        self.requests.append(received)
        return one.respond(received)


def audit(server, api, data, **options):
    url = server.anthropic_url if api == "messages" else server.openai_url
    return primacy.audit(data, MODELS[api], **{"base_url": url, "progress": False, "out": "run", **options})


def log(api, kind, count=12, **more):
    return write_log(request(api, kind, f"Ticket {number}") | more for number in range(count))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("api", APIS)
def test_each_request_goes_out_as_logged_but_for_the_order(api, kind):
    with FirstSlot(kind) as server:
        result = audit(server, api, log(api, kind, stream=True, gold="sales"), repeats=1)
    assert len(server.requests) == result.trials == 24
    for sent in server.requests:
        written = request(api, kind, sent.prompt, shown_in(sent.body))
        assert sent.body == written | {"model": "m"} | ({"store": False} if api == "responses" else {})
    assert len({tuple(shown_in(sent.body)) for sent in server.requests}) > 5
    assert result.verdict == "biased" and result.slots == pytest.approx([1, 0, 0, 0, 0, 0])
    assert result.reads == {"exact": 24}
    last_first = sum(shown_in(sent.body)[0] == "sales" for sent in server.requests)
    assert result.accuracy.value == pytest.approx(last_first / 24)
    assert primacy.report("run").to_dict() == result.to_dict()


@pytest.mark.parametrize("kind", KINDS)
def test_the_logged_order_is_the_shipped_one(kind):
    with FirstSlot(kind) as server:
        result = audit(server, "chat", log("chat", kind, gold="billing"), shipped=True)
    assert result.shipped.accuracy.value == 1 and result.shipped.difference.low > 0
    assert request("chat", kind, "Ticket 3") | {"model": "m"} in [sent.body for sent in server.requests]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_likes_one_option_wherever_it_stands_is_not_biased(kind):
    result = primacy.audit(log("chat", kind, 60), lambda request: "returns", progress=False)
    assert result.verdict != "biased" and result.flip_rate.value == 0 and result.statuses.keys() == {"ok"}


def test_a_list_that_is_also_an_enum_moves_with_it():
    def both(names):
        return request("chat", "bulleted", "Hi", names) | {
            "response_format": request("chat", "enum", "", names)["response_format"]
        }

    seen = []
    primacy.audit([both(NAMES)], lambda request: seen.append(request) or {"team": "sales"}, orders=6, progress=False)
    assert all(body == both(shown_in(body)) for body in seen) and len({shown_in(body)[0] for body in seen}) > 1


def test_a_run_resumes_without_paying_twice_and_another_log_is_another_run():
    with FirstSlot("tools") as server:
        audit(server, "chat", log("chat", "tools"), repeats=1, limit=4)
        assert audit(server, "chat", "requests.jsonl", repeats=1).trials == len(server.requests) == 24
        with pytest.raises(primacy.InputError, match="another folder"):
            audit(server, "chat", log("chat", "tools", seed=8), repeats=1)


def test_a_dry_run_calls_nothing_and_counts_the_tools():
    with FirstSlot("tools") as server:
        plan = audit(server, "chat", log("chat", "tools"), repeats=1, dry_run=True)
    assert not server.requests and plan.calls == 24 and "Does privacy." in plan.prompt


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_holds_no_request(kind):
    rows = [request("chat", kind, f"Private words {number}") for number in range(12)]
    primacy.audit(rows, lambda request: shown_in(request)[0], out="run", progress=False)
    page = Path("run/report.html").read_text()
    assert not [text for text in ("Private words", "A ticket on", "Route the ticket") if text in page]
    assert "Private words" in Path("run/examples.html").read_text()


@pytest.mark.parametrize("api", APIS)
def test_calling_no_tool_is_an_answer(api):
    with MockServer(lambda prompt: "I could look at billing. Which order do you mean?") as server:
        result = audit(server, api, log(api, "tools", gold="none"), repeats=1)
    assert result.statuses == {"tie": 24} and result.accuracy.value == 1 and result.failed_share == 0


def test_batch_lines_keep_their_ids():
    rows = [
        {"custom_id": f"r{n}", "url": "/v1/chat/completions", "body": request("chat", "tools", "Hi")} for n in (1, 2)
    ]
    primacy.audit(write_log(rows), lambda request: None, out="run", progress=False)
    assert {trial["item"] for trial in trials(Path("run"))} == {"r1", "r2"}


def test_storing_is_off_unless_the_user_turns_it_on():
    for number, (param, stored) in enumerate([(None, False), ({"store": True, "seed": 3}, True)]):
        with FirstSlot("tools") as server:
            audit(server, "responses", log("responses", "tools", 2, store=True), param=param, out=f"run{number}")
        assert {sent.body["store"] for sent in server.requests} == {stored}


@pytest.mark.parametrize("api", APIS)
def test_a_table_is_asked_with_the_users_parameters(api):
    param = ["reasoning_effort=low", 'chat_template_kwargs={"enable_thinking": false}', "seed=4"]
    with MockServer(lambda prompt: "sales") as server:
        result = audit(server, api, [{"text": "Hi"}], labels=NAMES, param=param, system="Be brief.")
    wanted = {"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}, "seed": 4}
    assert result.statuses.keys() == {"ok"}
    assert all(wanted.items() <= sent.body.items() and "Be brief." in str(sent.body) for sent in server.requests)


@pytest.mark.parametrize(
    ("model", "marked"), [("openai:gpt-5.6", 1), ("responses:gpt-6-mini", 1), ("openai:gpt-5.5", 0)]
)
def test_a_shared_list_is_marked_for_the_cache_where_openai_needs_it(model, marked):
    labels, rows = [name * 150 for name in NAMES[:3]], [{"text": f"Ticket {number}"} for number in range(12)]
    with MockServer(lambda prompt: labels[0]) as server:
        primacy.audit(rows, model, labels=labels, base_url=server.openai_url, repeats=1, progress=False)
    contents = [(sent.body.get("messages") or sent.body["input"])[0]["content"] for sent in server.requests]
    asked = [content for content in contents if "Choose" in str(content) and "Ticket" in str(content)]
    assert len(asked) == 24
    for content in asked:
        assert str(content).count("prompt_cache_breakpoint") == marked
        assert not marked or (content[0]["prompt_cache_breakpoint"] and "Ticket" not in content[0]["text"])


@pytest.mark.parametrize("param", ["model=x", "seed", "api_key=abc", f"user={KEY}", "thinking={type: on}"])
def test_a_bad_parameter_is_refused_unquoted(param):
    with MockServer() as server, pytest.raises(primacy.InputError, match="param") as caught:
        audit(server, "chat", log("chat", "tools"), param=[param])
    assert KEY not in str(caught.value) and not server.requests


def test_a_response_that_was_cut_off_is_no_answer():
    cut = output(output_text("Let me think about bil"), incomplete_details={"reason": "max_output_tokens"})
    with MockServer(lambda prompt: cut if prompt == "Ticket 0" else tool_call("/responses", "sales")) as server:
        result = audit(server, "responses", log("responses", "tools"), repeats=1)
    assert result.statuses == {"ok": 22, "cut_off": 2}


FORCED = {"tool_choice": {"type": "function", "function": {"name": "sales"}}}
BAD_ROWS = {
    "nothing for --vary tools": {"tools": []},
    "two tools are called 'sales'": {"tools": [tool("chat", "sales")] * 2},
    "tool_choice names the tool 'sales'": FORCED,
    "allows no tool": {"tool_choice": "none"},
    "the gold 'refunds' is not offered": {"gold": "refunds"},
    "would run or store": {"tools": [tool("chat", "sales"), {"type": "web_search"}]},
    "the limit is 512": {"tools": [tool("chat", f"t{number}") for number in range(513)]},
    "no messages": {"messages": []},
    "no request that a service takes": {"messages": ["hello"]},
    "also an earlier row's": {"id": 0},
}


@pytest.mark.parametrize("said", BAD_ROWS)
def test_a_bad_request_is_named_by_its_row_before_any_call(said):
    good = request("chat", "tools", "Hi")
    with MockServer() as server, pytest.raises(primacy.InputError, match=f"requests.jsonl, row 3: .*{said}"):
        audit(server, "chat", write_log([good, good, good | BAD_ROWS[said]]))
    assert not server.requests and not Path("run").exists()


def test_a_request_with_no_list_or_several_is_refused():
    with pytest.raises(primacy.InputError, match="row 1: this request holds no list"):
        primacy.audit([{"messages": [{"role": "user", "content": "Hi"}]}], str)
    several = request("chat", "numbered", "Hi") | {"tools": [tool("chat", name) for name in "ab"]}
    with pytest.raises(primacy.InputError, match=r"(?s)--vary tools: the tools.*--vary list: a numbered list"):
        primacy.audit([several], str)
    assert primacy.audit([several], lambda request: "2", vary="list", progress=False).slots[1] == 1


def test_requests_are_not_rewritten_for_another_provider():
    with MockServer() as server, pytest.raises(primacy.InputError, match="anthropic:NAME"):
        audit(server, "chat", log("messages", "tools"))


TOOL_FILES = {
    "OpenAI": [tool("chat", name) for name in NAMES],
    "Responses": [tool("responses", name) for name in NAMES],
    "Anthropic": [tool("messages", name) for name in NAMES],
    "MCP": {"result": {"tools": [{"name": n, "description": f"Does {n}.", "inputSchema": {}} for n in NAMES]}},
    "map": {name: f"Does {name}." for name in NAMES},
}


@pytest.mark.parametrize(("api", "written"), list(zip([*APIS, *APIS], TOOL_FILES, strict=False)))
def test_a_file_of_tools_is_offered_in_each_apis_own_way(api, written):
    Path("tools.json").write_text(json.dumps(TOOL_FILES[written]))
    rows = [{"query": f"Ticket {number}", "tool": "sales"} for number in range(12)]
    with FirstSlot("tools") as server:
        result = audit(server, api, rows, tools="tools.json")
    assert result.slots[0] == pytest.approx(1) and result.accuracy
    for sent in server.requests:
        tools = [{k: v for k, v in each.items() if k not in ("strict", "cache_control")} for each in sent.body["tools"]]
        assert tools == [tool(api, name) for name in shown_in(sent.body)]
        assert ("cache_control" in sent.body["tools"][-1]) == (api == "messages")


def test_an_mcp_name_is_sent_as_the_providers_allow_and_reported_as_given():
    with MockServer(lambda prompt: tool_call("/chat", "files_read")) as server:
        rows = [{"text": "Open it", "gold": "files.read"}]
        result = audit(server, "chat", rows, tools={"files.read": "Read.", "files.write": "Write."})
    assert result.accuracy.value == 1 and "files.read" not in str(server.requests[0].body)


def test_the_tool_that_gains_by_coming_early_is_named():
    def model(request):
        return "returns" if "returns" in shown_in(request)[:3] else "sales"

    movers = primacy.audit(log("chat", "tools", 90), model, progress=False).movers
    assert (movers[0].name, movers[0].early.value, movers[0].late.value) == ("returns", 1, 0)


def prompted(system, schema=None):
    fields = {"response_format": {"json_schema": {"schema": schema}}} if schema else {}
    turns = ([{"role": "system", "content": system}, {"role": "user", "content": f"Case {n}"}] for n in range(30))
    return [{"messages": messages, **fields} for messages in turns]


LEVELS = {"properties": {"score": {"enum": [1, 2, 3]}}}


@pytest.mark.parametrize(
    ("system", "schema", "said"),
    [
        ("Rubric:\n1: bad\n2: ok\n3: good", None, "--task score"),
        ("1: bad\n2: ok\n3: good", LEVELS, "several lists"),
        ("Steps:\n1. Read it\n2. Think\n3. Give a priority", None, "list of instructions"),
        ("1. Be brief\n2. Be kind\n\nRate the urgency.", None, "may be a rubric"),
        ("[1] A\n\naa\n\n[2] B\n\n[3] C\n\ncc\n\nWhich?", None, "where the last option ends"),
    ],
)
def test_a_list_whose_reordering_could_make_a_bias_is_not_guessed_at(system, schema, said):
    with pytest.raises(primacy.InputError, match=said):
        primacy.audit(prompted(system, schema), str)


@pytest.mark.parametrize("level", ["{}: {}", "Score {}: {}", "{} - {}"])
def test_a_rubric_moves_with_its_numbers_and_its_enum_while_the_steps_stay(level):
    steps, levels = "Steps:\n1. Read\n2. Think\n3. Answer\n\nRubric:\n", {1: "bad", 2: "ok", 3: "good"}

    def model(request):
        order = request["response_format"]["json_schema"]["schema"]["properties"]["score"]["enum"]
        assert request["messages"][0]["content"] == steps + "\n".join(level.format(n, levels[n]) for n in order)
        return {"score": 3}

    log = prompted(steps + "\n".join(level.format(*each) for each in levels.items()), LEVELS)
    result = primacy.audit(log, model, task="score", vary="enum", progress=False)
    assert result.statuses.keys() == {"ok"} and result.flip_rate.value == 0 and result.verdict != "biased"


def test_labels_written_as_a_list_of_objects_are_a_selection():
    schema = {
        "$defs": {"Tag": {"properties": {"label": {"enum": list(NAMES)}}}},
        "properties": {"tags": {"type": "array", "items": {"$ref": "#/$defs/Tag"}}},
    }

    def model(request):
        return {"tags": [{"label": name} for name in shown_in(request) if name in NAMES[:3]]}

    result = primacy.audit(prompted("Tag it.", schema), model, progress=False)
    assert result.flip_rate.value == 0 and {tuple(t["choices"]) for t in trials(result.folder)} == {(0, 1, 2)}


def test_calling_several_tools_in_the_order_listed_is_not_called_a_bias():
    def model(request):
        return {"tool_calls": [{"name": name, "args": {}} for name in shown_in(request) if name in NAMES[:3]]}

    result = primacy.audit(log("chat", "tools", 60), model, progress=False)
    assert result.verdict == "inconclusive" and "several tools" in result.doubts[0].reason


Team = Enum("Team", {name: name for name in NAMES})


class Routed(BaseModel):
    content: str
    team: Team


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("tools", ["sales"]),
        ("tools", [{"args": {}, "type": "sales"}]),
        ("tools", '{"arguments": {"name": "billing"}, "name": "sales"}'),
        ("enum", Routed(content="billing", team="sales")),
        ("enum", 'Here you go:\n```json\n{"why": "billing", "team": "sales"}\n```'),
        ("bulleted", {"team": "sales"}),
        ("examples", {"label": "sales", "why": "It asks for a price."}),
    ],
)
def test_what_a_pipeline_returns_is_read(kind, reply):
    result = primacy.audit(log("chat", kind, 4, gold="sales"), lambda request: reply, progress=False)
    assert result.accuracy.value == 1 and result.counts.choices == 8


def test_earlier_turns_and_an_enums_values_stay_off_the_page():
    for kind in ("examples", "enum"):
        rows = [request("chat", kind, f"Ticket {n}", [f"secret {name}" for name in NAMES]) for n in range(60)]
        result = primacy.audit(rows, lambda request: f"secret {shown_in(request)[0]}", progress=False)
        assert result.verdict == "biased" and "secret" not in result.report.read_text()


def test_explain_says_that_it_takes_no_log():
    with pytest.raises(primacy.InputError, match="only `audit` and `fix` take"):
        primacy.explain(log("chat", "enum"), "a/model")
