"""Flags that several commands take, so that each has one name and one meaning."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def flag(summary: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=summary, metavar=metavar, show_default=False)


def _share(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter("give a number from 0 to 1, such as 0.05.")
    return value


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A file, hf:ID, or banking77, goemotions, massive, tacred, retacred, mmlu, arc or demo."
    ),
]
ModelName = Annotated[str, flag("A Hub id, a folder, openai:NAME or anthropic:NAME.", "MODEL", "--model")]
LocalName = Annotated[str, flag("A Hub id or a folder.", "MODEL", "--model")]
Design = Annotated[str, flag("Shared, balanced orders (default), or a shuffle a trial.", "balanced|paper")]
Orders = Annotated[int, flag("Orders that each item is shown in. Default: 2.", "N")]
Limit = Annotated[int | None, flag("Use a seeded sample of N items. Raising it extends a run.", "N")]
Seed = Annotated[int, flag("Seeds the sample and the orders. Default: 0.", "N")]
SkipUnfit = Annotated[
    bool, flag("Leave out items too long for a local model, or whose options it reads alike.", None, "--skip-unfit")
]
Corpus = Annotated[str | None, flag("Text, or JSON Lines with `text`. Default: a shipped text.", "FILE")]
CorpusText = Annotated[str | None, flag("The corpus's text column, if it has another name.", "COL")]
DryRun = Annotated[bool, flag("Show the first prompt and the cost; ask nothing.", None, "--dry-run")]
Trust = Annotated[
    list[str] | None, flag("A host, a file of code or a model with code, which the file may use. Repeatable.", "NAME")
]
Out = Annotated[Path | None, flag("The run folder. Default: a new one under runs/.", "DIR")]
Json = Annotated[bool, flag("Print the summary alone, as JSON.", None, "--json")]
Csv = Annotated[Path | None, flag("Also write the rows behind the report to this CSV file.", "FILE", "--csv")]
MaxFlipRate = Annotated[
    float | None, typer.Option(help="Exit with 1 unless the flip rate is surely under X.", metavar="X", callback=_share)
]
MaxSpem = Annotated[
    float | None, typer.Option(help="Exit with 1 unless SPEM is surely under X.", metavar="X", callback=_share)
]

# The keywords of experiments.setup.Settings: each one's type, the flag and its value's name, and its help.
_SETTINGS: dict[str, tuple[type, str, str]] = {
    "text": (str, "--text COL", "The items' text. Obvious columns are found without flags."),
    "gold": (str, "--gold COL", "The right answer, if known."),
    "labels": (str, "--labels FILE", "One label a line, or JSON. Default: the gold's values, sorted."),
    "options": (str, "--options COL[,COL...]", "Each row's own options: several columns, or one of lists."),
    "id": (str, "--id COL", "The items' ids."),
    "gold_as": (
        str,
        "--gold-as text|letter|index|number",
        "How the gold names an option: index from 0, number from 1.",
    ),
    "data_dir": (str, "--data-dir DIR", "Read a named set from its publisher's files instead of the Hub."),
    "split": (str, "--split NAME", "The split of a named or Hub set. Default: test."),
    "template": (str, "--template FILE", "Your prompt, as Jinja2 that uses text, options and any column."),
    "answer": (str, "--answer text|letter|number", "How the model names its pick. Default: text; letter for a judge."),
    "system": (str, "--system TEXT", "A system message."),
    "judge": (bool, "--judge", "The options are candidate responses, and the model judges them."),
    "ties": (bool, "--ties/--no-ties", "Whether a judge may call a tie. Default: it may."),
    "scores": (str, "--scores choice|all", "Find the winner only (default), or record every log-probability."),
    "chat": (bool, "--chat/--no-chat", "Local: use the model's chat template. Default: if it has one."),
    "normalise": (str, "--normalise token|character|byte", "Local: rank by log-probability a unit, not its sum."),
    "generate": (bool, "--generate", "Local: write a reply and read it, instead of scoring the options."),
    "revision": (str, "--revision NAME", "Local: a branch, tag or commit on the Hub."),
    "dtype": (str, "--dtype NAME", "Local: float32 on a CPU, else as saved, by default."),
    "device": (str, "--device NAME", "Local: cpu, cuda:0 and so on. Default: every GPU, else the CPU."),
    "token_budget": (int, "--token-budget N", "Local: tokens held at once, which bounds memory. Default: 4096."),
    "plain": (bool, "--plain", "Local: one stock pass an option. Very slow; a check on the tuned path."),
    "edit": (list[str], "--edit NAME:KEY=VALUE,...", "Local: edit the attention, such as window:size=64. Repeatable."),
    "trust_remote_code": (bool, "--trust-remote-code", "Local: run the code in the model's repository."),
    "base_url": (str, "--base-url URL", "Endpoint: the server, such as http://localhost:11434/v1."),
    "concurrency": (int, "--concurrency N", "Endpoint: calls at once. Default: 16."),
    "temperature": (float, "--temperature X", "Endpoint: default 0, where the service takes one."),
    "timeout": (float, "--timeout SECONDS", "Endpoint: the wait for one call. Default: 300."),
    "retries": (int, "--retries N", "Endpoint: further tries of a failed call. Default: 6."),
    "max_tokens": (int, "--max-tokens N", "The longest reply."),
    "reader": (str, "--pattern REGEX", "Takes the answer out of a reply: its last match, or that match's group."),
}
OF_RUN = tuple(_SETTINGS)
OF_MODEL = ("system", *OF_RUN[OF_RUN.index("scores") :])
_SETTINGS |= {
    "executor": (str, "--executor local|ray", "Answer in this process (default), or on Ray's workers."),
    "workers": (int, "--workers N", "Ray: copies of the model. Default: one a GPU, or one for 4 cores."),
    "worker_gpus": (float, "--worker-gpus X", "Ray: GPUs for each worker. Default: 1, if there are any."),
    "ray_address": (str, "--ray-address ADDRESS", "Ray: a cluster to join. Default: start one on this machine."),
}
OF_EXECUTOR = tuple(_SETTINGS)[len(OF_RUN) :]
FOR_CHOICES = ("scores", "normalise", "reader")

Command = Callable[..., None]


def with_settings(*, leaving: tuple[str, ...] = (), only: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command the flags for data, prompt and model. It receives them as `**settings`."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _ = signature.parameters.values()
        parameters += [_parameter(name, *_SETTINGS[name]) for name in only or OF_RUN if name not in leaving]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return extend


def _parameter(name: str, kind: type, usage: str, summary: str) -> inspect.Parameter:
    spelling, _, metavar = usage.partition(" ")
    annotation = Annotated[kind | None, flag(summary, metavar or None, spelling)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
