"""The `primacy` command. Nothing heavy is imported until a command runs."""

from typing import Annotated

import typer

from primacy import __version__
from primacy.cli.analyze import analyze
from primacy.cli.audit import audit
from primacy.cli.demo import demo
from primacy.cli.depth import depth
from primacy.cli.explain import explain
from primacy.cli.fix import fix
from primacy.cli.graph import graph
from primacy.cli.output import expected_failures
from primacy.cli.predict import predict
from primacy.cli.probe import probe
from primacy.cli.report import report
from primacy.cli.sinks import sinks
from primacy.cli.study import study
from primacy.cli.summaries import summaries
from primacy.cli.twins import twins

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can show local variables, which may hold a key
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
COMMANDS = (demo, audit, analyze, fix, predict, depth, summaries, study, sinks, explain, twins, probe, graph, report)
for command in COMMANDS:
    app.command()(expected_failures(command))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"primacy {__version__}")
        raise typer.Exit


@app.callback()
def _primacy(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Measure, explain and remove position bias in language models: does the order of a list change the answer?

    Exit status: 0 done, 1 a gate failed, 2 bad input, 3 the model or service failed, 130 interrupted.
    """


def main() -> None:
    app(prog_name="primacy")
