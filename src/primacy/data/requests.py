"""Read a log of chat requests, each with the one list that is to be reordered; and read a file of tools."""

import hashlib
import json
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from primacy.data.chats import API_NAMES, Api, Body, Chat, Tool, as_text, at, texts, turns_key
from primacy.data.items import REQUEST, Dataset, Item
from primacy.data.json_files import is_json, read_document
from primacy.data.request_lists import FoundList, find_lists, forced_tool
from primacy.data.rows import (
    ANSWER_NAMES,
    CLASS_NAMES,
    MAX_OPTIONS,
    MAX_ROWS,
    MAX_TABLE,
    OPTION_NAMES,
    Row,
    find_column,
)
from primacy.data.tables import stream_rows
from primacy.data.text_files import find_encoding, reading
from primacy.errors import InputError, NoListError

log = logging.getLogger("primacy")

MAX_TOOLS = 512
_OWN = ("id", "gold")  # a row's keys that are not sent
_RESPONSES_KEYS = {"tools", "instructions", "text", "max_output_tokens", "store", "reasoning", "temperature"}
# The tools that the application runs. The provider would run any other.
_CLIENT_TOOL = re.compile(r"function|custom|(?:bash|text_editor|computer|memory)_\d+")
_SIDE_EFFECTS = ("conversation", "mcp_servers", "web_search_options", "background")
_SCORING = re.compile(r"(?i)(?<![a-z])(?:scor(?:e|ing)|rat(?:e|ing)|rubric|scale|grade|level|rank)")
_NO_TURNS = "this request has no messages or input. Mend or remove it."
_STREAMING = ("stream", "stream_options")


@dataclass(frozen=True, kw_only=True)
class RequestLog:
    dataset: Dataset  # whose items have no gold yet
    api: Api | None  # None where the requests would suit both chat completions and Anthropic's messages
    requests: dict[str, tuple[Body, FoundList]]  # by item
    golds: dict[str, tuple[Any, str]]  # the same: each as it is written, and where


def is_request_log(source: object) -> bool:
    """By its first row. A table may have a column named `input` or `messages` too, beside its labels."""
    first: Any = source[0] if isinstance(source, list | tuple) and source else None
    if isinstance(source, str | os.PathLike) and os.path.isfile(path := Path(os.path.expanduser(source))):  # noqa: PTH111, PTH113
        with suppress(InputError), reading(path), closing(request_rows(source)) as rows:
            first = next(rows).values if is_json(path, find_encoding(path, [])) else None
    if not isinstance(first, Mapping):
        return False
    body = body_of(first)
    if find_column(body.keys() - {*_OWN, "text"}, *CLASS_NAMES, *ANSWER_NAMES, *OPTION_NAMES):
        return False
    if isinstance(turns := body.get(turns_key(body)), list):
        return bool(at(turns, (0, "role")))
    return isinstance(turns, str) and ("model" in body or bool(body.keys() & _RESPONSES_KEYS - {"text"}))


def read_requests(
    source: Any, vary: str | None, task: str | None, part: Iterable[tuple[int, Row]] | None = None
) -> RequestLog:
    """Without `vary`, the first request must hold just one list. `part` is some of its rows, each with its number."""
    where = str(source) if isinstance(source, str | os.PathLike) else "The data"
    items, requests, golds = list[Item](), dict[str, tuple[Body, FoundList]](), dict[str, tuple[Any, str]]()
    shared, apis = _Shared(where), dict[Api, str]()
    for number, row in enumerate(request_rows(source)) if part is None else part:
        place = f"{where}, row {row.line}"
        with _naming(place):
            body = _checked(body_of(row.values))
            lists = find_lists(body, task)
            vary = vary or _only(lists, task)
            found = _named(lists, vary, body)
            if task is None and number == 0:
                _refuse_rubric(found, body)
            sorted_body = json.dumps(
                found.reordered(body, sorted(range(len(found.options)), key=found.options.__getitem__))
            )
        if api := _api_of(body):
            apis.setdefault(api, place)
        name = _new_name(row, number, requests, where, place)
        requests[name] = body, found = shared.body(body), shared.found(found)
        if row.values.get("gold") is not None:
            golds[name] = row.values["gold"], place
        digest = hashlib.sha256(sorted_body.encode()).hexdigest()[:32]
        items.append(Item(id=name, text=found.question(body), options=found.options, row={REQUEST: digest}))
    if len(apis) > 1:
        mixed = " and ".join(f"{API_NAMES[api]} ({place})" for api, place in apis.items())
        raise InputError(f"The requests are for several APIs: {mixed}. Audit each API's on their own.")
    _, first = requests[items[0].id]
    dataset = Dataset(
        name=Path(where.removesuffix(".gz")).stem if where != "The data" else "requests",
        items=items,
        labels=first.options if not first.passages and all(item.options == first.options for item in items) else None,
        notes=(f"the list reordered is {first.about}",),
    )
    log.info(f"the first request's list has {_shown(first)}")
    return RequestLog(dataset=dataset, api=next(iter(apis), None), requests=requests, golds=golds)


def read_chats(source: Any) -> dict[str, Chat]:
    """Every request whole, by its id, whether or not it holds a list."""
    where, chats = str(source) if isinstance(source, str | os.PathLike) else "The data", dict[str, Chat]()
    for number, row in enumerate(request_rows(source)):
        with _naming(place := f"{where}, row {row.line}"):
            if not (body := body_of(row.values)).get(turns_key(body)):
                raise InputError(_NO_TURNS)
            as_text(body)
            chat = Chat(body, _api_of(body) or "chat", logged=True)
        chats[_new_name(row, number, chats, where, place)] = chat
    return chats


def _new_name(row: Row, number: int, earlier: Collection[str], where: str, place: str) -> str:
    name = str(next((row.values[key] for key in ("id", "custom_id") if row.values.get(key) is not None), number))
    if name in earlier:
        raise InputError(f"{place}: the id {name!r:.60} is also an earlier row's. Give each request its own.")
    if len(earlier) == MAX_ROWS:
        raise InputError(f"{where} has over {MAX_ROWS:,} rows, which is the limit. Save a random sample of it.")
    return name


def as_sent(request: Mapping[str, Any]) -> Body:
    """A client takes its own response objects among the turns, and sends their fields."""

    def plain(value: Any, depth: int) -> Any:
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json", exclude_unset=True)
        if depth and isinstance(value, list):
            return [plain(member, depth) for member in value]
        return {key: plain(part, depth - 1) for key, part in value.items()} if depth and type(value) is dict else value

    body = {key: value for key, value in request.items() if key not in _OWN}
    return body | {key: plain(body[key], 1) for key in ("messages", "input") if key in body}


def list_in(request: Mapping[str, Any], vary: str, task: str) -> FoundList:
    """In a request that its application is about to send."""
    with _naming("The request"):
        return _named(find_lists(body := dict(request), task), vary, body)


@contextmanager
def _naming(place: str) -> Generator[None, None, None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
    except (TypeError, AttributeError, LookupError, ValueError, RecursionError) as error:
        raise InputError(
            f"{place}: this is no request that a service takes ({error!s:.80}). Mend or remove it."
        ) from None


def request_rows(source: Any) -> Generator[Row, None, None]:
    """Not tidied, since a request goes out as it was logged."""
    if isinstance(source, str | os.PathLike):
        yield from stream_rows(Path(os.path.expanduser(source)))  # noqa: PTH111 (never raises)
    else:
        yield from (Row(values, line) for line, values in enumerate(source, 1))


def body_of(row: Mapping[str, Any]) -> Body:
    """A line of a batch has its request under `body`, or for Anthropic under `params`."""
    inner = next((row[key] for key in ("body", "params") if isinstance(row.get(key), Mapping)), row)
    return {key: value for key, value in inner.items() if key not in (*_OWN, *_STREAMING)}


def _checked(body: Body) -> Body:
    if not body.get(turns_key(body)):
        raise InputError(_NO_TURNS)
    kinds = (str(tool.get("type") or "custom") for tool in body.get("tools") or ())
    if run := [*(kind for kind in kinds if not _CLIENT_TOOL.fullmatch(kind)), *filter(body.get, _SIDE_EFFECTS)]:
        raise InputError(f"with {run[0]!r:.60} the provider would run or store something on each call. Take it out.")
    return body


def _api_of(body: Body) -> Api | None:
    if "messages" not in body:
        return "responses"
    tools = body.get("tools") or ()
    if (
        body.keys() & {"response_format", "max_completion_tokens"}
        or any("function" in tool for tool in tools)
        or any(turn.get("role") not in ("user", "assistant") for turn in body["messages"])
    ):
        return "chat"
    return "messages" if body.keys() & {"system", "output_config", "output_format"} or tools else None


def _only(lists: Sequence[FoundList], task: str | None) -> str:
    if not lists and task == "answer":
        raise InputError(
            "this request holds no list of two passages or more. They must be numbered, bulleted or tagged, in one "
            "message. Otherwise give a table of questions and passages, with your prompt as --template."
        )
    if not lists:
        raise InputError(
            "this request holds no list to reorder: no tools, enum, few-shot turns, or bulleted, numbered or tagged "
            "list. Leave it out."
        )
    if len(lists) > 1:
        raise _ambiguous(lists)
    if lists[0].instructs:
        raise InputError(f"its only list is {lists[0].about}. If the reply picks one of them, give --vary list.")
    return lists[0].kind


def _refuse_rubric(found: FoundList, body: Body) -> None:
    """To move a rubric's descriptions past their numbers would change what a score means, and so make a bias."""
    if not (found.marks and found.marks[0].isdigit()):
        return
    wording = " ".join([found.field or "", *(text for _, _, text in texts(body))])
    for option in found.options:
        wording = wording.replace(option, "", 1)
    if _SCORING.search(wording):
        raise InputError(
            f"{found.about} may be a rubric. If it is, give --task score, and its numbers move with their levels. "
            "If its numbers only name the options, give --task choose, select or rank."
        )


def _named(lists: Sequence[FoundList], vary: str, body: Body) -> FoundList:
    named = [found for found in lists if vary in found.names]
    if len(named) > 1:
        raise _ambiguous(named)
    if not named:
        others = f"It has {'; '.join(found.about for found in lists)}" if lists else "It has no list"
        raise NoListError(
            f"this request holds nothing for --vary {vary:.60}. {others}. Leave it out, or change --vary."
        )
    (found,) = named
    if found.open_ended:
        raise InputError(
            f"in {found.about}, it is unclear where the last option ends and the text after the list begins. "
            "Put each option in tags, such as <passage>, or indent its further lines."
        )
    if found.kind == "tools":
        check_tools(found.options)
        if (forced := forced_tool(body)) or body.get("tool_choice") in ("none", {"type": "none"}):
            what = f"names the tool {forced!r:.60}" if forced else "allows no tool"
            raise NoListError(f"its tool_choice {what}, so their order cannot matter. Leave it out, or use auto.")
    elif len(found.options) > MAX_OPTIONS:
        raise InputError(f"its list has over {MAX_OPTIONS:,} options, which is the limit. Shorten it.")
    elif not found.passages and (repeated := _repeated(found.options)):
        raise InputError(f"its list has {repeated!r:.60} twice, so a choice of it has no one slot. Remove one.")
    return found


def _ambiguous(lists: Sequence[FoundList]) -> InputError:
    def name(found: FoundList) -> str:
        return found.kind if sum(found.kind in other.names for other in lists) == 1 else found.names[0]

    each = "".join(f"\n  --vary {name(found)}: {found.about} ({_shown(found)})" for found in lists[:10])
    return InputError(f"this request holds several lists. Name the one to reorder:{each}")


def _shown(found: FoundList) -> str:
    """For the terminal alone: the options may be the user's data, and the report may be forwarded."""
    names = ", ".join(f"{option!r:.30}" for option in found.options[:3]) + ", ..." * (len(found.options) > 3)
    return f"{len(found.options):,} {'examples' if found.labels else 'options'}: {names}"


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for name, times in Counter(names).items() if times > 1), None)


class _Shared:
    """Holds once what many requests repeat: the tools, a system message, the few-shot turns."""

    def __init__(self, where: str) -> None:
        self._values: dict[bytes, Any] = {}
        self._lists: dict[FoundList, FoundList] = {}
        self._where, self._size = where, 0

    def body(self, body: Body) -> Body:
        def held(key: str, value: Any) -> Any:
            return (
                list(map(self._value, value))
                if key == turns_key(body) and isinstance(value, list)
                else self._value(value)
            )

        return {sys.intern(key): held(key, value) for key, value in body.items()}

    def found(self, found: FoundList) -> FoundList:
        return self._lists.setdefault(found, found)

    def _value(self, value: Any) -> Any:
        written = json.dumps(value).encode()
        if (key := hashlib.sha256(written).digest()[:16]) not in self._values:
            self._size += len(written) + 200 * (1 + written.count(b"{"))  # about what Python adds to each object
            if self._size > MAX_TABLE:
                raise InputError(
                    f"{self._where} needs over {MAX_TABLE // 10**6} MB of memory, which is the limit. Save a random "
                    "sample of it."
                )
        return self._values.setdefault(key, value)


def read_tools(source: Any) -> list[Tool]:
    """From OpenAI's, Anthropic's or MCP's list of tools, or a map from name to description: a file, or its value."""
    where, listed = "--tools", source
    if isinstance(source, str | os.PathLike):
        with reading(path := Path(os.path.expanduser(source))):  # noqa: PTH111 (never raises)
            where, listed = str(path), read_document(path, find_encoding(path, []))
    listed = next(
        (inner for place in (("result", "tools"), ("tools",)) if isinstance(inner := at(listed, place), list)), listed
    )
    if isinstance(listed, Mapping):
        listed = [
            {**(about if isinstance(about, Mapping) else {"description": about}), "name": name}
            for name, about in listed.items()
        ]
    if not (isinstance(listed, list | tuple) and len(listed) > 1 and all(isinstance(tool, Mapping) for tool in listed)):
        raise InputError(
            f"{where} does not hold two tools or more. Give a JSON list of tools, or a map from name to description."
        )
    tools = list(map(Tool.read, listed))
    try:
        check_tools([tool.name for tool in tools])
        check_tools([provider_name(tool.name) for tool in tools])
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return tools


def provider_name(name: str) -> str:
    """MCP's names may hold dots and be longer than the providers allow."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def check_tools(names: Sequence[str]) -> None:
    if len(names) > MAX_TOOLS:
        raise InputError(f"there are {len(names):,} tools, and the limit is {MAX_TOOLS}. Leave some out.")
    if not all(names):
        raise InputError(f"tool {list(names).index('') + 1} has no name. Give it one.")
    if repeated := _repeated(names):
        raise InputError(f"two tools are called {repeated!r:.80}, so a call could be of either. Rename one.")
