"""Drives the Chromium on PATH, or the one that TEST_CHROMIUM names.

Tests both import this and load it as a plugin, for its fixtures, hence PYTEST_DONT_REWRITE.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

# Keeps Chromium from calling home.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Only ends a hang.
PATIENCE_SECONDS = 90


def chromium() -> str:
    path = shutil.which(os.environ.get("TEST_CHROMIUM", "chromium"))
    assert path, "chromium is not on PATH: run scripts/setup, or set TEST_CHROMIUM"
    return path


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium(), args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with fresh_page(browser) as opened:
        yield opened


@contextmanager
def fresh_page(browser: Browser, **options: Any) -> Iterator[Page]:
    """A page with storage of its own. An uncaught error or a breach of its policy is a failure."""
    faults: list[str] = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "console",
            lambda line: faults.append(line.text) if "Security Policy" in line.text else None,
        )
        yield page
    assert not faults, faults
