"""Reads the manual's pages and their examples. docs/design/contributing.md has the markup."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness.lasthop import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)(.*)\n((?s:.*?))^\1```\n", re.M)


@dataclass
class Block:
    language: str
    marks: list[str]
    code: str
    line: int
    text_after: str

    @property
    def name(self) -> str | None:
        """By this a test of its own asks for it."""
        return next((it[5:] for it in self.marks if it.startswith("test=")), None)


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            language=found[2],
            marks=found[3].split(),
            code=textwrap.dedent(found[4]),
            line=text.count("\n", 0, found.start()) + 1,
            text_after=text[found.end() :].lstrip(),
        )
        for found in BLOCK.finditer(text)
    ]


def example(name: str) -> str:
    [code] = [block.code for page in PAGES for block in blocks(page) if block.name == name]
    return code


def page_text(name: str) -> str:
    return (ROOT / "docs" / name).read_text()
