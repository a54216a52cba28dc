"""Browsers over their bare protocols. Playwright makes every tab believe that it is visible and
focused, so it cannot show what a hidden one does, and it cannot drive a stock Firefox."""

import json
import os
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from websockets.sync.client import ClientConnection, connect

from harness.browser import FLAGS, PATIENCE_SECONDS, chromium
from harness.lasthop import free_port, wait_for

# Keeps Firefox from calling home.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "app.update.disabledForTesting": True,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}


class ChromiumTabs:
    """Over the DevTools protocol."""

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
        self.navigate(tab, url)
        return tab

    def navigate(self, tab: str, url: str) -> None:
        self._ask("Page.navigate", tab, url=url)
        wait_for(lambda: self.evaluate(tab, "document.readyState") == "complete", url)

    def bring_to_front(self, tab: str) -> None:
        self._ask("Page.bringToFront", tab)

    def evaluate(self, tab: str, expression: str) -> Any:
        answer = self._ask(
            "Runtime.evaluate", tab, expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")


class FirefoxTabs:
    """Over WebDriver BiDi."""

    def __init__(self) -> None:
        self._asked, port = 0, free_port()
        with ExitStack() as stack:
            profile = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            lines = [
                f'user_pref("{name}", {json.dumps(it)});\n' for name, it in PREFERENCES.items()
            ]
            Path(profile, "user.js").write_text("".join(lines))
            command = [
                "firefox-esr",
                "--headless",
                "--profile",
                profile,
                f"--remote-debugging-port={port}",
            ]
            process = subprocess.Popen(command, env=os.environ | {"HOME": profile})
            stack.enter_context(process)
            stack.callback(process.terminate)

            def connected() -> ClientConnection | None:
                with suppress(OSError):
                    return stack.enter_context(
                        connect(f"ws://127.0.0.1:{port}/session", proxy=None)
                    )
                return None

            self._socket = wait_for(connected, "Firefox")
            self._ask("session.new", capabilities={})
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _ask(self, method: str, **params: object) -> Any:
        self._asked += 1
        self._socket.send(json.dumps({"id": self._asked, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(PATIENCE_SECONDS))
        assert (answer["id"], answer["type"]) == (self._asked, "success"), answer
        return answer["result"]

    def open(self, url: str) -> str:
        tab = str(self._ask("browsingContext.create", type="tab")["context"])
        self.navigate(tab, url)
        return tab

    def navigate(self, tab: str, url: str) -> None:
        self._ask("browsingContext.navigate", context=tab, url=url, wait="complete")

    def bring_to_front(self, tab: str) -> None:
        self._ask("browsingContext.activate", context=tab)

    def evaluate(self, tab: str, expression: str) -> Any:
        """Gives only a plain value."""
        where = {"context": tab}
        answer = self._ask(
            "script.evaluate", expression=expression, target=where, awaitPromise=True
        )
        assert answer["type"] == "success", answer
        return answer["result"].get("value")
