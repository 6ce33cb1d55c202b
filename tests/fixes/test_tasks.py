"""Contests and saved fixes for tools, examples, selections, rankings, scores and logged requests."""

import asyncio
import itertools
import json
import re

import numpy as np
import openai
import pytest
from contests import standings
from hypothesis import given
from hypothesis import strategies as st
from logged import APIS, MODELS, NAMES, request, shown_in, write_log
from mock_server import MockServer, error, tool_call

import primacy
from primacy.stats.rankings import borda, kemeny

ITEMS = 150


def contest(data, model, fixes, **settings):
    return primacy.fix(data, model, fixes=fixes, out="run", progress=False, **settings)


def ticket(number):
    return f"ticket {number}"


def number_in(body):
    return int(re.search(r"ticket (\d+)", json.dumps(body))[1])


def routed(number, shown):
    """Right, unless the right name comes last. In the logged order that is a third of the tickets."""
    right = gold(number)
    return shown[0] if shown[-1] == right else right


def gold(number):
    return (NAMES[1], NAMES[3], NAMES[-1])[number % 3]


def router(request):
    name = routed(number_in(request), shown_in(request))
    return {"tool_calls": [{"function": {"name": name, "arguments": "{}"}}]} if "tools" in request else name


def log_of(kind, api="chat"):
    return [request(api, kind, ticket(n)) | {"gold": gold(n)} for n in range(ITEMS)]


@pytest.mark.parametrize("kind", ["tools", "enum", "bulleted"])
def test_a_log_s_list_is_voted_on_and_the_fix_decides_new_requests(kind):
    result = contest(data := log_of(kind), router, "vote-3")
    fixes = standings(result)
    assert (result.recommended, fixes["vote-3"].accuracy.value) == ("vote-3", 1)
    assert fixes["none"].accuracy.low < 2 / 3 < fixes["none"].accuracy.high
    decide = primacy.load_fix("run", router)
    assert decide(request("chat", kind, ticket(1001))).option == gold(1001)
    found = primacy.predict(write_log(data), decide, progress=False)
    assert [one.option for one in found] == [row["gold"] for row in data]


@pytest.mark.parametrize("api", APIS)
def test_a_fix_of_one_call_gives_the_request_with_only_its_list_changed(api):
    assert contest(log_of("tools", api), router, "reversed", held_out=60).recommended == "reversed"
    rewritten = primacy.load_fix("run").rewrite(request(api, "tools", "new") | {"stream": True})
    assert rewritten == request(api, "tools", "new", NAMES[::-1]) | {"stream": True}


def test_a_reply_by_number_is_never_left_to_the_application_to_misread():
    def by_number(request):
        return str(shown_in(request).index(router(request)) + 1)

    assert contest(log_of("numbered"), by_number, "reversed").recommended == "reversed"
    fix = primacy.load_fix("run", by_number)
    assert fix(request("chat", "numbered", ticket(2))).option == gold(2)
    with pytest.raises(primacy.InputError, match="letter or number"):
        fix.rewrite(request("chat", "numbered", ticket(2)))


def test_a_vote_wraps_the_user_s_own_client_and_passes_on_its_response_and_its_errors():
    def serve(received):
        if (number := number_in(received.body)) == 404:
            return error(400, "not that one")
        return tool_call(received.path, routed(number, shown_in(received.body)), {"ticket": number})

    with MockServer(check=serve) as server:
        contest(log_of("tools")[:120], MODELS["chat"], "vote-3", base_url=server.openai_url)
        fix, where = (
            primacy.load_fix("run", base_url=server.openai_url),
            {"base_url": server.openai_url, "api_key": "k"},
        )
        create = fix.wrap(openai.OpenAI(**where).chat.completions.create)
        acreate = fix.wrap(openai.AsyncOpenAI(**where).chat.completions.create)
        asked = request("chat", "tools", ticket(1001))
        for response in (create(**asked), asyncio.run(acreate(**asked))):
            call = response.choices[0].message.tool_calls[0].function
            assert (call.name, call.arguments) == (gold(1001), '{"ticket": 1001}')
        assert server.requests[-1].body["model"] == "the-logged-one"
        said = create(**asked).choices[0].message
        create(**asked | {"messages": [*asked["messages"], said, {"role": "tool", "content": "done"}]})
        assert server.requests[-1].body["messages"][-2] == said.to_dict()
        calls, one_tool = len(server.requests), asked | {"tools": asked["tools"][:1]}
        create(**one_tool)
        assert (
            [each.body for each in server.requests[calls:]] == [one_tool] == [primacy.load_fix("run").rewrite(one_tool)]
        )
        assert fix(asked | {"id": "x", "gold": "y", "stream": True}).status == "ok"
        assert server.requests[-1].body.keys().isdisjoint({"id", "gold", "stream"})
        with pytest.raises(openai.BadRequestError):
            create(**request("chat", "tools", ticket(404)))
        with pytest.raises(primacy.InputError, match="stream"):
            create(**asked, stream=True)
        with pytest.raises(primacy.InputError, match="more than one new request"):
            fix.rewrite(asked)


def test_a_shortlist_of_tools_is_found_by_their_descriptions_and_applies_to_requests():
    tools = {f"tool{n}": f"topic{n}" for n in range(20)}
    data = [{"text": f"topic{n % 20} case{n}", "tool": f"tool{n % 20}"} for n in range(200)]

    def model(request):
        names = [tool["function"]["name"] for tool in request["tools"]]
        right = request["messages"][-1]["content"].split()[0].replace("topic", "tool")
        return {"tool_calls": [{"function": {"name": right if right in names[:5] else names[0]}}]}

    result = contest(data, model, "embedding-shortlist", tools=tools)
    assert result.recommended == "embedding-shortlist" and standings(result)[result.recommended].cost < 0.5
    fix = primacy.load_fix("run", model)
    assert fix("topic17 again").option == "tool17"
    kept = [tool["function"]["name"] for tool in fix.rewrite(request("chat", "tools", "topic17", list(tools)))["tools"]]
    assert "tool17" in kept and len(kept) == 5 and kept == sorted(kept, key=list(tools).index)


@pytest.mark.parametrize("graded", [True, False])
def test_a_vote_over_the_examples_orders_undoes_copying_the_last(graded):
    examples = [{"text": f"sample {name}", "label": name} for name in NAMES]
    data = [{"text": ticket(n)} | ({"label": NAMES[n % 3]} if graded else {}) for n in range(ITEMS)]

    def model(prompt):
        last, number = re.findall(r"sample (\w+)", prompt)[-1], number_in(prompt)
        return last if last == NAMES[-1] and number % 2 else NAMES[number % 3]

    result = contest(data, model, "vote-3", examples=examples, labels=NAMES)
    assert (result.recommended, standings(result)["vote-3"].accuracy.value) == ("vote-3", 1)
    assert [one.option for one in primacy.predict(data[:6], primacy.load_fix("run", model))] == [*NAMES[:3]] * 2


@pytest.mark.parametrize("graded", [True, False])
def test_a_vote_for_each_option_drops_the_one_that_is_selected_for_coming_first(graded):
    data = [{"text": ticket(n)} | ({"gold": list(NAMES[2 : 2 + n % 3])} if graded else {}) for n in range(60)]

    def model(text, options):
        return sorted({options[0], *NAMES[2 : 2 + number_in(text) % 3]})

    result = contest(data, model, "vote-3", task="select", labels=NAMES)
    assert (result.measure, result.recommended, standings(result)["vote-3"].accuracy.value) == ("F1", "vote-3", 1)
    found = primacy.predict(data[:3], primacy.load_fix("run", model), out="found.jsonl")
    assert [one.options for one in found] == [(), NAMES[2:3], NAMES[2:4]]
    assert found.to_dict()[2]["choices"] == (2, 3)


@pytest.mark.parametrize("name", ["borda-6", "kemeny-3"])
def test_merged_rankings_undo_a_lift_for_the_first_passage(name):
    data = [{"text": ticket(n), "options": [f"p{n}-{g}" for g in range(6)], "gold": list(range(6))} for n in range(40)]

    def model(text, options):
        ranked = [options[0], *sorted(options[1:], reverse=True)]
        return " > ".join(f"[{options.index(option) + 1}]" for option in ranked)

    result = contest(data, model, name, task="rank", budget=10)
    fixes = standings(result)
    assert (result.measure, fixes[name].accuracy.value) == ("nDCG", pytest.approx(1))
    assert fixes["none"].accuracy.value == pytest.approx(0.736, abs=0.01)  # 0, 5, 4, 3, 2, 1
    assert primacy.load_fix("run", model)(data[0]).choices == (5, 4, 3, 2, 1, 0)


def test_a_mean_over_orders_undoes_a_pull_towards_the_first_level():
    levels = ["1: poor", "2: fair", "3: good", "4: fine", "5: best"]

    def model(text, options):
        true, first = 2 + number_in(text) % 3, int(options[0][0])
        return true + (first == 5) - (first == 1)

    data = [{"text": ticket(n), "score": 2 + n % 3} for n in range(60)]
    result = contest(data, model, "mean-5", task="score", labels=levels)
    assert [standings(result)[name].accuracy.value for name in ("none", "mean-5")] == [0, 1]
    assert primacy.load_fix("run", model)(ticket(1000)).option == "3: good"


def test_a_fix_for_another_task_is_refused_by_name():
    with pytest.raises(primacy.InputError, match=r"no fix named 'borda-3' for this task.*vote-N"):
        contest(log_of("tools"), router, "borda-3")


def disagreements(ranking, places):
    return sum(int((places[:, a] > places[:, b]).sum()) for a, b in itertools.combinations(ranking, 2))


@given(st.sampled_from([3, 5, 11]).flatmap(lambda n: st.lists(st.permutations(range(n)), min_size=1, max_size=5)))
def test_kemeny_s_ranking_has_the_fewest_disagreements_and_on_a_long_list_no_swap_lessens_them(rankings):
    places = np.array(rankings, dtype=float)
    found, size = kemeny(places), places.shape[1]
    swaps = ([*found[:at], found[at + 1], found[at], *found[at + 2 :]] for at in range(size - 1))
    rivals = itertools.permutations(range(size)) if size < 6 else [borda(places), *swaps]
    assert sorted(found) == list(range(size))
    assert disagreements(found, places) <= min(disagreements(rival, places) for rival in rivals)
