"""Tell a log's format from its content, and read its files with that format's reader."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from primacy.data.logs.alpaca_eval import is_alpaca_eval, read_alpaca_eval
from primacy.data.logs.candidates import Reading
from primacy.data.logs.failures import Failures
from primacy.data.logs.inspect_ai import inspect_format, read_inspect
from primacy.data.logs.judges import is_arena_hard, is_mt_bench, read_arena_hard, read_mt_bench
from primacy.data.logs.lm_eval import is_lm_eval, lm_eval_model, read_lm_eval
from primacy.data.logs.long import REQUIRED, is_long, read_long
from primacy.data.logs.pooling import JUDGE_COLUMNS, Pooling
from primacy.data.logs.questions import Questions
from primacy.data.logs.source import Source
from primacy.data.logs.trial import Findings, Trial, quoted
from primacy.data.logs.verdicts import read_verdicts, verdict_columns
from primacy.errors import InputError

Format = Literal[
    "an Inspect log", "an lm-eval log", "an MT-Bench log", "an Arena-Hard log", "in the long format",
    "a verdict table", "an AlpacaEval log",
]  # fmt: skip
TABLES: tuple[Format, ...] = ("in the long format", "a verdict table")  # the user's own
QUIZZES: tuple[Format, ...] = ("an Inspect log", "an lm-eval log")
BENCHMARK_JUDGES: tuple[Format, ...] = ("an MT-Bench log", "an Arena-Hard log", "an AlpacaEval log")

_TESTS: dict[Format, Callable[[Source], object]] = {
    "an Inspect log": inspect_format,
    "an lm-eval log": is_lm_eval,
    "an MT-Bench log": is_mt_bench,
    "an Arena-Hard log": is_arena_hard,
    "in the long format": is_long,
    "a verdict table": verdict_columns,
    "an AlpacaEval log": is_alpaca_eval,
}


class Meanings(NamedTuple):
    """What the user says that a table's words mean."""

    verdicts: Reading | None
    first: str | None
    answered: tuple[str, ...]


def format_of(source: Source) -> Format:
    if kind := next((kind for kind, test in _TESTS.items() if test(source)), None):
        return kind
    missing = [role for role, names in REQUIRED.items() if not source.column(*names)]
    raise InputError(
        f"{source.name} is no log that can be analysed: its columns are {quoted(source.columns, 20)}, without "
        f"{quoted(missing)}. Give a table with item, order and choice; one with winner_original and winner_swapped; "
        "lm-eval's samples_*.jsonl (from --log_samples); or a log of Inspect, MT-Bench, Arena-Hard or AlpacaEval."
    )


def with_prefixes(sources: Sequence[Source]) -> Iterator[tuple[Source, str]]:
    """What goes before the ids that are made from each file's row numbers."""
    return ((source, f"{number}:" if len(sources) > 1 else "") for number, source in enumerate(sources, start=1))


def read_trials(
    sources: Sequence[Source], kind: Format, meanings: Meanings, findings: Findings
) -> Iterator[tuple[Source, Iterator[Trial]]]:
    """Each file's trials, which must be drawn before the next file's."""
    questions, models = Questions(findings), set[str]()
    pooling = Pooling(JUDGE_COLUMNS) if kind in BENCHMARK_JUDGES else Pooling()  # their `model` is a candidate
    for source, prefix in with_prefixes(sources):
        match kind:
            case "an Inspect log":
                trials = read_inspect(source, findings, questions, models)
            case "an lm-eval log":
                models.update(filter(None, [lm_eval_model(source)]))
                trials = read_lm_eval(source, findings, questions)
            case "an MT-Bench log":
                trials = read_mt_bench(source, findings, pooling)
            case "an Arena-Hard log":
                trials = read_arena_hard(source, findings, pooling)
            case "an AlpacaEval log":
                trials = read_alpaca_eval(source, findings, pooling, prefix)
            case "a verdict table":
                reading, first, answered = meanings
                trials = read_verdicts(
                    source, findings, pooling, reading=reading, first=first, answered=answered, prefix=prefix
                )
            case "in the long format":
                trials = read_long(source, findings, Failures(findings, meanings.answered), pooling)
        yield source, _of_one_model(trials, source, models)
        pooling.check(source, findings)


def _of_one_model(trials: Iterator[Trial], source: Source, models: set[str]) -> Iterator[Trial]:
    for trial in trials:
        if len(models) > 1:
            raise InputError(
                f"{source.name} is a log of another model ({quoted(sorted(models))}). Analyse one model at a time."
            )
        yield trial
