"""The `primacy` command. A command's module is imported only when it is run, or asked for its help."""

import difflib
import itertools
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from primacy import __version__
from primacy.experiments.table import TABLE


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(TABLE)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in TABLE:
            near = difflib.get_close_matches(cmd_name, TABLE, 1)
            ctx.fail(f"No such command {cmd_name!r}." + "".join(f" Did you mean {name!r}?" for name in near))
        from primacy.cli.commands import build

        return build(TABLE[cmd_name].load())

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        two_words = " ".join(args[:2])
        return super().resolve_command(ctx, [two_words, *args[2:]] if two_words in TABLE else args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, TABLE))
        for group, rows in itertools.groupby(TABLE.items(), lambda named: named[1].group):
            with formatter.section(group):
                formatter.write_dl([(name.ljust(width), row.about) for name, row in rows])


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can show local variables, which may hold a key
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 done, 1 a gate failed, 2 bad input, 3 the model or service failed, 130 interrupted.",
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"primacy {__version__}")
        raise typer.Exit


@app.callback()
def _primacy(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Measure, explain and remove position bias in language models: does the order of a list change the answer?"""


def main() -> None:
    app(prog_name="primacy")
