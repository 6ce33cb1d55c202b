"""Keep several models from being read as one: their biases could cancel, and their disagreements pass for flips."""

import functools
import shlex
from collections import defaultdict
from collections.abc import Sequence

from primacy.data.logs.source import EVERY, SHOWN_VALUES, Source, Values
from primacy.data.logs.trial import Findings, plain, quoted
from primacy.data.rows import cell_text, column_key
from primacy.errors import InputError

JUDGE_COLUMNS = ("judge", "judge_model", "judge_name", "evaluator", "annotator", "grader")
_RUN_COLUMNS = ("run", "run_id", "run_name")
_CHOOSER_COLUMNS = ("model", "model_name", "model_id", "llm", "engine", "checkpoint", *JUDGE_COLUMNS, *_RUN_COLUMNS)


class Pooling:
    """Gathers who answered, over all of a log's files."""

    def __init__(self, columns: Sequence[str] = _CHOOSER_COLUMNS) -> None:
        self._wanted = frozenset(map(column_key, columns))
        self._columns = functools.lru_cache(64)(self._columns_among)
        self._seen: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, values: Values) -> None:
        for column in self._columns(tuple(values)):
            if len(seen := self._seen[column]) < SHOWN_VALUES and (name := cell_text(values[column])):
                seen.add(name)

    def check(self, source: Source, findings: Findings) -> None:
        allowed = {column_key(column) for column, value in source.where.items() if value == EVERY}
        for column, seen in self._seen.items():
            if len(seen) < 2 or column_key(column) in allowed:
                continue
            names = sorted(seen)
            if column_key(column) in map(column_key, _RUN_COLUMNS) and all(plain(name).isdigit() for name in names):
                findings.note(f"The numbered runs in {column!r} were read as repeats of one model.")
                continue
            raise InputError(
                f"The column {column!r} of {source.name} holds {quoted(names)}, and one verdict cannot speak for them "
                f"all. Pick one with --where {shlex.quote(f'{column}={names[0]:.80}')}, or, if the same model gave "
                f"all the answers, keep them together with --where {shlex.quote(f'{column}={EVERY}')}."
            )

    def _columns_among(self, columns: tuple[str, ...]) -> list[str]:
        return [column for column in columns if column_key(str(column)) in self._wanted]
