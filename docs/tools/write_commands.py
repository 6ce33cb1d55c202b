"""Write docs/reference/commands.md from the options that the commands declare.

python docs/tools/write_commands.py
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from primacy.cli.commands import by_heading, flags_of, usage
from primacy.experiments.table import TABLE
from primacy.options import Declared

PAGE = Path(__file__).resolve().parents[1] / "reference" / "commands.md"
OWN_HEADINGS = ("Arguments", "Options")
OPENING = """\
<!-- Written by docs/tools/write_commands.py. Change the options, and run that again. -->
# Commands and flags

Each command lists its own flags, and links to the [shared flags](#shared-flags) that it takes. `primacy COMMAND --help`
prints them all. In Python, a flag is a [keyword](python.md). The exit status is 0 when done, 1 if a gate failed and
nothing else did, 2 for bad input or usage, 3 if the model or service failed, and 130 when interrupted.
"""


def page() -> str:
    commands = {name: entry.load() for name, entry in TABLE.items()}
    groups = {name: by_heading(flags_of(command)) for name, command in commands.items()}
    uses = Counter(
        (heading, row(flag))
        for headings in groups.values()
        for heading, flags in headings.items()
        for flag in flags
        if heading not in OWN_HEADINGS
    )
    shared: dict[str, list[str]] = {}
    for (heading, line), count in uses.items():
        if count > 1:
            shared.setdefault(heading, []).append(line)
    parts = [OPENING.strip()]
    for name, command in commands.items():
        parts += [f"## {name}", *section(inspect.getdoc(command.options) or "", groups[name], shared)]
    parts.append("## Shared flags")
    for heading, lines in shared.items():
        parts += [f"### {heading}", table(lines)]
    return "\n\n".join(parts) + "\n"


def section(description: str, groups: dict[str, list[Declared]], shared: dict[str, list[str]]) -> Iterator[str]:
    own, links = [], []
    for heading, flags in groups.items():
        lines = shared.get(heading, [])
        own += [row(flag) for flag in flags if row(flag) not in lines]
        if taken := [f"`{flag.spelling}`" for flag in flags if row(flag) in lines]:
            link = f"[{heading.lower()}](#{heading.lower().replace(' ', '-')})"
            links.append(link if len(taken) == len(lines) else f"{link} ({', '.join(taken)})")
    yield f"{flags_as_code(' '.join(description.split()))}\nShared flags: {'; '.join(links)}."
    if own:
        yield table(own)


def row(flag: Declared) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{usage(flag)}`", flags_as_code(flag.help))) + " |"


def table(lines: list[str]) -> str:
    return "\n".join(["| flag | meaning |", "| --- | --- |", *lines])


def flags_as_code(text: str) -> str:
    return re.sub(r"(?<= )--[a-z][a-z-]*", r"`\g<0>`", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
