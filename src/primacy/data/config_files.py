"""Read a file of settings: YAML, JSON or TOML."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import BaseConstructor, DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.resolver import VersionedResolver

from primacy.data.json_files import read_document
from primacy.data.text_files import find_encoding, open_lines, reading, suffix_of
from primacy.errors import InputError

MAX_CHARACTERS = 2**20
MAX_VALUES = 1_000_000  # once every alias stands for its anchor

# A column may be named y, and a revision 123e456. Where a number is wanted, pydantic reads 1e-3 as one.
_STAYS_TEXT = re.compile(r"[yYnN]|[-+.]_.*|[-+]?(?:[\d_]+[eE][-+]?|[\d_]*\.[\d_]*[eE])\d+")


def read_settings(path: Path) -> dict[str, Any]:
    with reading(path):
        encoding = find_encoding(path, [])
        with open_lines(path, encoding) as lines:
            text = "".join(lines) if path.stat().st_size <= MAX_CHARACTERS else None
        if text is None:
            raise InputError(f"{path} is over 1 MiB, too large for a file of settings. Check its name.")
        settings = read_document(path, encoding) if suffix_of(path) == ".json" else _parsed(text, path)
    if not isinstance(settings, dict) or not settings:
        raise InputError(f"{path} holds no settings. Write one `name: value` a line.")
    return {setting_name(name): value for name, value in settings.items()}


def setting_name(written: object) -> str:
    return str(written).strip().lower().replace("-", "_")


def beside(folder: Path, name: Any, *, files_only: bool = False) -> Any:
    """A path in a file of settings is looked for in that file's folder first. Anything else stays as it is."""
    there = isinstance(name, str) and name and (os.path.isfile if files_only else os.path.exists)(folder / name)
    return str(folder / name) if there else name


def comma_list(value: object) -> object:
    """Text such as `a, b` as a list; anything else as it is."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def number_list(value: object) -> object:
    """The same, where one number stands for a list of one."""
    return [value] if isinstance(value, int | float) else comma_list(value)


def parse_value(text: str, where: str) -> Any:
    """A value as YAML reads it, such as `3`, `[a, b]` or `{text: 1}`."""
    return _parsed(text, Path(where))


def _parsed(text: str, path: Path) -> Any:
    try:
        return tomllib.loads(text) if suffix_of(path) == ".toml" else _from_yaml(text)
    except Exception as error:  # on odd files, ruamel.yaml also raises whatever its insides do
        mark, cause = getattr(error, "problem_mark", None), str(getattr(error, "problem", None) or error)
        if isinstance(error, DuplicateKeyError):  # its own message quotes both values, which may hold a password
            cause = cause.split('"')[1] + " is given twice"
        line = f", line {mark.line + 1}," if mark else ""
        raise InputError(f"{path}{line} cannot be read: {cause[:200]}. Mend it, and indent with spaces.") from None


def _from_yaml(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    if (root := yaml.compose(text)) is None:
        return None
    _check_size(root)
    BaseConstructor(loader=yaml).construct_document(root)  # the safe one misses a repeated key beside a merge, `<<`
    return yaml.constructor.construct_document(root)


class _Resolver(VersionedResolver):
    """YAML 1.1, in which `chat: no` is false."""

    processing_version = (1, 1)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        is_text = isinstance(value, str) and _STAYS_TEXT.fullmatch(value)
        return self.DEFAULT_SCALAR_TAG if is_text else super().resolve(kind, value, implicit)


def _check_size(root: Any) -> None:
    """A few lines of aliases can stand for billions of values."""
    left = [root]
    for _ in range(MAX_VALUES):
        if not left:
            return
        if isinstance(inner := left.pop().value, list):
            left += (part for member in inner for part in (member if isinstance(member, tuple) else [member]))
        if len(left) > MAX_VALUES:
            break
    raise MarkedYAMLError(problem=f"it stands for over {MAX_VALUES:,} values", problem_mark=root.start_mark)
