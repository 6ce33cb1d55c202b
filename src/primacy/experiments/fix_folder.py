"""A contest's folder, and the earlier contest that it may hold."""

from contextlib import suppress
from pathlib import Path

from primacy.errors import InputError
from primacy.fixes.contest import Split
from primacy.fixes.saved import read_fix
from primacy.runs.config import RunConfig
from primacy.runs.files import read_lines
from primacy.runs.folder import FIX, TRIALS, RunFolder
from primacy.runs.lifecycle import folder_for
from primacy.runs.standings import Decided

REPEATED = "the same as another item"


def contest_folder(config: RunConfig, out: Path | None, parts: Split) -> RunFolder:
    """One whose saved fix, if any, rests on no more items than this contest has."""
    folder = folder_for(config, out)
    if out is None and _outweighs(folder, config, parts):
        folder = folder_for(config, None, may_change=True)
    if sizes := _outweighs(folder, config, parts):
        raise InputError(
            f"{folder.path / FIX} was chosen on {sizes[0]:,} items and tested on {sizes[1]:,}, and this contest has "
            f"{len(parts.selection):,} and {len(parts.held_out):,}. Choose another folder with --out, or delete that "
            "file to replace it."
        )
    return folder


def saved_name(folder: RunFolder) -> str | None:
    """That of the folder's saved fix, unless it is `none`."""
    with suppress(InputError):
        if (name := read_fix(folder.path).fields.get("name")) != "none":
            return str(name)
    return None


def split_with_repeats(folder: RunFolder, config: RunConfig) -> bool:
    """Whether this same contest was begun with its repeated items in it. Leaving them out would move its split."""
    if not (_holds(folder, config) and folder.has_answers()):
        return False
    stored = folder.config()
    return stored.limit == config.limit and REPEATED not in stored.skipped


def _outweighs(folder: RunFolder, config: RunConfig, parts: Split) -> tuple[int, int] | None:
    """The sizes of the earlier contest's parts, if it is the better founded. One with no fix may be split anew."""
    if not (_holds(folder, config) and (folder.path / FIX).exists() and (folder.path / TRIALS).exists()):
        return None
    items = {(made.part, made.item) for made in read_lines(folder.path / TRIALS, Decided.model_validate)}
    selection = sum(part == "selection" for part, _ in items)
    held_out = len(items) - selection
    shrinks = len(parts.selection) < selection or len(parts.held_out) < held_out
    smaller = sum(map(len, parts)) < len(folder.items(folder.config()) or ())
    return (selection, held_out) if smaller or (shrinks and saved_name(folder)) else None


def _holds(folder: RunFolder, config: RunConfig) -> bool:
    return folder.holds_a_run() and folder.config().determining() == config.determining()
