"""Drives the Chromium on PATH, or the one that TEST_CHROMIUM names.

Tests both import this and load it as a plugin, for its fixtures, hence PYTEST_DONT_REWRITE.
"""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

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


class Tabs:
    """Chromium over the bare DevTools protocol. Playwright makes every tab believe that it is
    visible and focused, so it cannot show what a hidden one does."""

    def __init__(self) -> None:
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        command = [chromium(), "--headless", "--remote-debugging-pipe", *FLAGS]
        command.append(f"--user-data-dir={self._profile.name}")
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._asked = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.communicate(timeout=PATIENCE_SECONDS)
        self._profile.cleanup()

    def _ask(self, method: str, tab: str | None = None, **params: object) -> Any:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        self._asked += 1
        message = {"id": self._asked, "method": method, "params": params}
        stdin.write(json.dumps(message | ({"sessionId": tab} if tab else {})).encode() + b"\0")
        stdin.flush()
        watchdog = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        watchdog.start()
        try:
            answer: dict[str, Any] = {}
            while answer.get("id") != self._asked:
                text = bytearray()
                while (byte := stdout.read(1)) != b"\0":
                    assert byte, f"Chromium ended before it answered {method}"
                    text += byte
                answer = json.loads(text)
        finally:
            watchdog.cancel()
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, url: str) -> str:
        target = self._ask("Target.createTarget", url="about:blank")
        tab = str(self._ask("Target.attachToTarget", flatten=True, **target)["sessionId"])
        self._ask("Page.navigate", tab, url=url)
        return tab

    def bring_to_front(self, tab: str) -> None:
        self._ask("Page.bringToFront", tab)

    def evaluate(self, tab: str, expression: str) -> Any:
        answer = self._ask(
            "Runtime.evaluate", tab, expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")
