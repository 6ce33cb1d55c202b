"""Which rows of a table are failed calls. A script often leaves a fallback, such as the first option, as the choice."""

import functools
import re
import shlex
from collections.abc import Collection, Sequence

from primacy.data.logs.source import Values
from primacy.data.logs.trial import Findings, Status
from primacy.data.rows import cell_text, column_key

_STATUS_COLUMNS = ("status", "status_code", "http_status", "finish_reason", "stop_reason")
_SUCCESS_COLUMNS = ("ok", "success", "parse_ok")
_ERROR_COLUMNS = ("error", "error_message", "exception", "is_error", "failed", "timed_out", "fallback", "used_fallback")
_NO = frozenset({"false", "no", "0", "0.0"})
_NO_ERROR = _NO | {"none", "null", "nan", "na", "n/a", "ok", "[]", "{}"}
_ANSWERED = re.compile(
    r"ok|success(ful)?|succeeded|completed?|done|finished|answered|parsed|valid|tie|2\d\d(ok|\.0)?"
    r"|stop(sequence)?|endturn|toolcalls|tooluse"
)
_FAILED: dict[Status, re.Pattern[str]] = {
    "unparsed": re.compile(r"unparse?(d|able)|pars(e|ing)(error|failed|failure)|invalid|noanswer"),
    "refused": re.compile(r"refus(ed|al)|contentfilter|blocked|safety"),
    "cut_off": re.compile(r"cutoff|truncated|length|maxtokens|incomplete"),
    "error": re.compile(r"(api|http|server)?error(ed)?|exception|fail(ed|ure)|timed?out|ratelimit(ed)?|[45]\d\d(\.0)?"),
}


@functools.lru_cache(1024)
def failure_named(word: str) -> Status | None:
    """The failure that a word such as `timeout` or `$ERROR$` stands for."""
    key = column_key(word.strip("$[]<>"))
    return next((status for status, pattern in _FAILED.items() if pattern.fullmatch(key)), None)


class Failures:
    """Reads the columns that say how a call ended. `sides` also admits names such as `status_swapped`."""

    def __init__(self, findings: Findings, answered: Collection[str], sides: Sequence[str] = ()) -> None:
        self._findings, self._answered = findings, frozenset(map(column_key, answered))
        self._usual_names = {
            column_key(spelling): name
            for name in (*_STATUS_COLUMNS, *_SUCCESS_COLUMNS, *_ERROR_COLUMNS)
            for side in ("", *sides)
            for spelling in (name + side, side + name)
        }
        self._columns = functools.lru_cache(64)(self._columns_among)  # JSON may name an error only where there is one

    def of(self, values: Values, choice: str) -> Status | None:
        """How the row's call failed, if it did. A status that cannot be told raises ValueError."""
        for column, name in self._columns(tuple(values)):
            cell = cell_text(values[column])
            if cell and (status := self._failure(column, name, cell, bool(choice))):
                if choice and not failure_named(choice):
                    self._findings.fallbacks[column] += 1
                return status
        return None

    def _columns_among(self, columns: tuple[str, ...]) -> list[tuple[str, str]]:
        return [(column, name) for column in columns if (name := self._usual_names.get(column_key(str(column))))]

    def _failure(self, column: str, name: str, cell: str, has_choice: bool) -> Status | None:
        key = column_key(cell)
        if key in self._answered:
            return None
        if name in _SUCCESS_COLUMNS:
            return "error" if key in _NO else None
        if name in _ERROR_COLUMNS:
            return None if key in _NO_ERROR else failure_named(cell) or "error"
        if _ANSWERED.fullmatch(key):
            return "tie" if key == "tie" and not has_choice else None
        if has_choice and not self._answered and not failure_named(cell):
            raise ValueError(
                f"{column!r} is {cell!r:.80}, which does not tell an answer from a failed call's fallback. Name each "
                f"value that means an answer, as in --answered {shlex.quote(cell[:80])} or --answered ok. "
                "The others then count as failures."
            )
        return failure_named(cell) or "error"
