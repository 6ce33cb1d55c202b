"""A row of a table, the names that its columns usually go by, and the limits on how much is read."""

import datetime
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from primacy.errors import InputError

T = TypeVar("T")

# How much data may be read. Every limit can be reached within 1 GB of memory.
MAX_LINE = 10_000_000  # characters in a line, a row of CSV or a cell
MAX_COLUMNS = 16_384  # as in Excel
MAX_OPTIONS = 10_000
MAX_DEPTH = 100
MAX_ROWS = 1_000_000
MAX_TABLE = 400_000_000  # bytes of memory for the rows of a table that is held whole
MAX_DECODING = 600_000_000  # bytes of memory to decode a JSON document, a workbook or some rows of Parquet
MAX_SWELLING = 200  # real tables shrink up to about 100 times, and a run of one byte about 1,000 times
_SMALL = 32_000_000  # bytes that may come from however few

# Each tuple is in order of preference.
TEXT_NAMES = (
    "text", "question.stem", "question", "input", "instruction", "prompt", "query", "message", "utterance", "utt",
    "sentence", "stem", "content", "body", "review", "comment", "tweet", "ticket", "document", "description",
)  # fmt: skip
# Where none of those is there: the names in PIQA, HellaSwag, SWAG, MathQA, BIG-bench and some preference sets.
OTHER_TEXT_NAMES = ("goal", "ctx", "startphrase", "problem", "inputs", "history", "info.post", "question.full_text")
# The parts that a question may have, in the order shown.
PART_NAMES = (
    "system", "system_prompt", "task_prefix", "instruction", "instructions", "prompt", "activity_label", "info.title",
    "title", "background", "context.contexts", "context", "contexts", "history", "article", "passage", "passages",
    "flores_passage", "paragraph", "story", "narrative", "dialogue", "scenario", "support", "evidence", "document",
    "text", "input", "info.article", "premise", "observation_1", "observation_2", "sentence", "sentence1", "sentence2",
    "sentence_a", "sentence_b", "text1", "text2", "text_a", "text_b", "question1", "question2", "query", "question",
    "hypothesis", "claim",
)  # fmt: skip
# Those of them that are also given to other things, such as a model's name or a category.
VAGUE_PART_NAMES = (
    "system", "prompt", "title", "background", "history", "article", "dialogue", "scenario", "support", "evidence",
    "document", "text", "sentence", "query",
)  # fmt: skip
ANSWER_NAMES = (
    "gold", "gold_label", "gold_answer", "answer", "answer_key", "correct_answer", "correct_option", "answer_index",
    "answer_idx", "correct", "label", "true_label", "ground_truth", "target", "expected", "cop",
    "correct_answer_num", "correct_index", "gold_index", "multiple_choice_scores",
)  # fmt: skip
CLASS_NAMES = (
    "gold", "gold_label", "true_label", "label_text", "label_name", "label", "labels", "intent", "category", "class",
    "relation", "sentiment", "emotion", "topic", "tag",
)  # fmt: skip
VERDICT_NAMES = (
    "gold", "gold_label", "label", "winner", "preference", "preferred", "better", "best", "verdict", "winner_model_a",
    "better_response_id", "overall_preference",
)  # fmt: skip
OPTION_NAMES = ("options", "choices", "question.choices", "candidates", "endings", "responses", "outputs", "answers")
SCORE_NAMES = ("target_scores", "mc1_targets", "mc2_targets")  # options that each come with a score
RIGHT_NAMES = ("correct_answer", "right_answer", "best_answer", "chosen", "chosen_response", "answer")
ID_NAMES = ("id", "item", "item_id", "uid", "qid", "question_id", "example_id")
_LOG_NAMES = ("order", "choice", "original", "swapped", "winner_original", "winner_swapped", "model", "judge")

WRONG_ANSWER = re.compile(r"(?:(?:best)?(?:incorrect|wrong|hallucinated)(?:answer|option|choice)?|distractor)s?\d*")
"""A column key such as incorrectanswer1 or distractors."""

NUMBERED = re.compile(
    r"(option|choice|answer|output|response|candidate|completion|ending|assistant|summary|conversation|humanref|"
    r"mcanswer|hypothesis|ans|sol|opt|op)([a-z]|\d{1,3})"
)
"""A column key such as option1 or responseb: one of a family that holds the options."""

NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?")
_USUAL_KEYS = frozenset(
    name.replace("_", "")
    for names in (TEXT_NAMES, ANSWER_NAMES, CLASS_NAMES, VERDICT_NAMES, OPTION_NAMES, SCORE_NAMES, ID_NAMES, _LOG_NAMES)
    for name in (*names, "passage", "context", "premise", "hypothesis", "sentence1", "sentence2", "chosen")
)
_IGNORED = re.compile(r"[\s_\-]+")


class Row(NamedTuple):
    values: dict[str, Any]  # by column name, as written but trimmed; nested JSON stays nested
    line: int  # the line, sheet row or record number, from 1, for messages


class Schema(NamedTuple):
    """What a file says about its columns."""

    classes: dict[str, list[str]]  # column -> the names behind its class numbers
    media: list[str]  # the columns that hold pictures, sound or documents, and are not read


def column_key(name: str) -> str:
    """A name less what people vary: letter case, spaces, underscores and hyphens."""
    return _IGNORED.sub("", name).casefold()


def find_column(names: Iterable[str], *wanted: str) -> str | None:
    """The first wanted name that is among the names, as the table spells it. An exact spelling wins."""
    present = list(names)
    for want in wanted:
        if want in present:
            return want
        for name in present:
            if column_key(name) == column_key(want):
                return name
    return None


def is_usual_name(name: str) -> bool:
    """Whether this is a column name that we would find without being told."""
    key = column_key(name)
    return key in _USUAL_KEYS or NUMBERED.fullmatch(key) is not None


def cell_text(value: object) -> str:
    """A typed value as a CSV file would hold it: 3.0 is 3, and a missing value is empty."""
    if isinstance(value, str):
        return value.strip()
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def check_swelling(unpacked: int, packed: int, where: object) -> None:
    if unpacked > max(_SMALL, MAX_SWELLING * packed):
        raise InputError(
            f"{where} swells over {MAX_SWELLING} times when it is unpacked, which is the limit. Check that it is the "
            "right file; if so, unpack it first."
        )


def too_long(what: str) -> InputError:
    return InputError(f"{what} has over {MAX_LINE:,} characters, which is the limit. Shorten it or remove it.")


def too_wide(count: int, where: str) -> InputError:
    return InputError(f"{where} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those that are needed.")


class MemoryBudget:
    """Counts the memory that a table takes, since a few bytes of a file can stand for a great deal."""

    def __init__(self, where: str, spent: int = 0) -> None:
        self._where, self.spent = where, spent

    def spend(self, value: Any, line: int) -> None:
        """Count a value of the row at `line`, with all that is inside it."""
        level = [value]
        for _ in range(MAX_DEPTH + 2):
            self._add(sum(map(sys.getsizeof, level)), line)
            inner: list[Any] = []
            for part in level:
                if isinstance(part, str):
                    if len(part) > MAX_LINE:
                        raise too_long(f"{self._where}, row {line}: a cell")
                elif isinstance(part, dict):
                    inner += part.values()
                elif isinstance(part, list | tuple):
                    inner += part
            if not (level := inner):
                return
        raise InputError(f"{self._where}, row {line}: a value is nested over {MAX_DEPTH} levels deep. Flatten it.")

    def spend_on_item(self, text: str, options: tuple[str, ...], row: Row) -> None:
        """Count what an item adds to its row: a text that was joined, and options that were unpacked from one cell."""
        cells = set(map(id, row.values.values()))
        for cell in row.values.values():
            if isinstance(cell, list):
                cells.update(map(id, cell))
        made = sum(sys.getsizeof(part) for part in (text, *options) if id(part) not in cells)
        self._add(made + (2 * sys.getsizeof(options) + 100 if options else 0), row.line)

    def _add(self, size: int, line: int) -> None:
        self.spent += size
        if self.spent > MAX_TABLE:
            raise InputError(
                f"{self._where} takes over {MAX_TABLE // 10**6} MB of memory by row {line:,}, which is the limit. "
                "Save a random sample of it, or only the columns that are needed."
            )


def first_of(rows: Iterator[T], most: int, length: Callable[[T], int]) -> list[T]:
    """A file's first rows, to tell its layout from: fewer if they are very long."""
    taken: list[T] = []
    total = 0
    for row in islice(rows, most):
        taken.append(row)
        if (total := total + length(row)) > MAX_LINE:
            break
    return taken
