"""MkDocs hooks that let one Markdown file read well both on GitHub and on the site."""

import posixpath
import re
from typing import Any


def on_page_markdown(markdown: str, *, page: Any, **_: Any) -> str:
    def unless_outside(link: re.Match[str]) -> str:
        """The site holds only docs/, so a link to another file of the repository becomes its text."""
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page.file.src_uri), link[2]))
        return link[1] if target.startswith("..") else link[0]

    def with_bare_bars(row: re.Match[str]) -> str:
        """In a table's code, GitHub needs a backslash before a bar, and MkDocs would show it."""
        return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])

    markdown = re.sub(r"\[([^\]]*)\]\((\.\./[^)]*)\)", unless_outside, markdown)
    return re.sub(r"^\|.*$", with_bare_bars, markdown, flags=re.MULTILINE)
