"""Every link and every mention of a page leads somewhere."""

import re
import subprocess

import pytest
from harness.lasthop import ROOT
from harness.manual import BLOCK, PAGES

pytestmark = pytest.mark.quick


def tracked(*patterns):
    names = subprocess.check_output(["git", "ls-files", "-z", *patterns], cwd=ROOT, text=True)
    return [ROOT / name for name in names.split("\0") if name]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [it for it in found if not it.startswith("http")]


def leads_nowhere(link, folder, own=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else own
    return path.startswith("/") or not target.exists() or anchor and anchor not in anchors(target)


def test_each_link_has_its_file_and_its_heading():
    every = [(page, link) for page in tracked("*.md") for link in links(page)]
    broken = [(page.name, link) for page, link in every if leads_nowhere(link, page.parent, page)]
    assert len(every) > 300 and broken == []


def test_each_page_that_the_code_names_exists():
    files = tracked("*.rs", "*.py", "*.ts", "*.js", "*.yml", "*.json", "*.sql", "scripts")
    named = {
        it
        for file in files
        for it in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(errors="replace"))
    }
    assert len(named) > 30 and [it for it in named if leads_nowhere(it, ROOT)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / link).resolve() for link in links(index)}
    assert set(PAGES) - listed == {ROOT / "README.md", index}
