"""A shell in which to type a page's examples as a reader would, in a directory of its own."""

import os
import re
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from harness.client import python_environment
from harness.lasthop import ROOT, free_port, wait_for
from harness.manual import Block, blocks

# A reader runs these commands in another terminal, and first stops the one that has their port.
LASTHOP = r"""#!/bin/bash
case "$1" in serve | gateway | watch) ;; *) exec "$MANUAL_BINARY" "$@" ;; esac
address=$LASTHOP_LISTEN
[[ "$*" =~ --listen\ ([^ ]+) ]] && address=${BASH_REMATCH[1]}
[[ $1 == watch ]] && address=watch
own=$MANUAL_HOME/$address
if [[ -f $own.pid ]]; then
  kill "$(<"$own.pid")"
  flock "$own.lock" true
fi
exec 9>"$own.lock" && flock 9
"$MANUAL_BINARY" "$@" >"$own.log" 2>&1 </dev/null &
echo $! >"$own.pid"
is_up() {
  if [[ $1 == watch ]]; then curl -s "$LASTHOP_URL/v1/status" | grep -q read_until
  else curl -sfo /dev/null "http://$address/readyz"; fi
}
until is_up "$1"; do
  [[ $(jobs -r) && $SECONDS -lt 90 ]] || { cat "$own.log" && exit 1; }
  sleep 0.05
done
"""
INTERPRETERS = {"python": "python3", "sql": "lasthop sql - <", "json": "lasthop emit"}


def matches(shown: str, printed: str) -> bool:
    """Only the widths of spaces may differ, and whatever an ellipsis stands for."""
    pieces = (re.escape(it) for it in " ".join(shown.split()).split("…"))
    return bool(re.fullmatch(".*".join(pieces), " ".join(printed.split())))


class Terminal:
    """`lasthop` is `binary`. Each of the manual's ports becomes a free one on loopback."""

    def __init__(self, home: Path, binary: Path, env: Mapping[str, str] | None = None) -> None:
        self.home, self.directory = home, home / "work"
        self.stand_ins: dict[str, str] = {"0.0.0.0": "127.0.0.1"}
        """What to type in place of each of these texts."""
        self._ports: dict[str, int] = defaultdict(free_port)
        self.directory.mkdir(parents=True)
        (home / "lasthop").write_text(LASTHOP)
        (home / "lasthop").chmod(0o755)
        path = [home, Path(sys.executable).parent, ROOT / ".cache/duckdb-cli-1.4.4/bin"]
        own = {
            "PATH": os.pathsep.join([*map(str, path), os.environ["PATH"]]),
            "HOME": str(home),
            "USER": "you",
            "MANUAL_HOME": str(home),
            "MANUAL_BINARY": str(binary.resolve()),
            "LASTHOP_LISTEN": self.local("127.0.0.1:19470"),
            "LASTHOP_URL": self.local("http://127.0.0.1:19470"),
            "LASTHOP_SEND_TIMEOUT": "90s",
        }
        self._shell = subprocess.Popen(
            ["bash", "-E"],
            cwd=self.directory,
            env=python_environment(own | dict(env or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()

    def local(self, text: str) -> str:
        for theirs, ours in self.stand_ins.items():
            text = text.replace(theirs, ours)
        return re.sub(r"\b(194[378]\d)\b", lambda port: str(self._ports[port[0]]), text)

    def try_typing(self, script: str) -> tuple[bool, str]:
        """Whether every command succeeded, and what they printed."""
        assert self._shell.stdin and not re.search(r"=\S*\.\.\.$", self.local(script), re.M), script
        typed, printed, done = (self.home / it for it in ("typed", "printed", "done"))
        typed.write_text(self.local(script))
        done.write_text("")
        run = f"source {typed} >{printed} 2>&1 </dev/null"
        print(f"ok=1; trap ok=0 ERR; {run}; echo $ok >{done}", file=self._shell.stdin, flush=True)
        return wait_for(done.read_text, script, 300) == "1\n", printed.read_text()

    def type(self, script: str) -> str:
        succeeded, printed = self.try_typing(script)
        assert succeeded, f"{script}\nfailed:\n{printed}"
        return printed

    def follow(self, page: Path) -> None:
        """Runs every example that has no test of its own, and compares what it prints."""
        own = [
            it for it in blocks(page) if not it.name and not {"untested", "figure"} & {*it.marks}
        ]
        for block, after in zip(own, [*own[1:], None], strict=False):
            if block.language != "text":
                self._run(block, after.code if after and after.language == "text" else "…")

    def _run(self, block: Block, shown: str) -> None:
        script, outcomes = self._script(block), []

        def works() -> bool:
            outcomes.append(self.try_typing(script))
            return outcomes[-1][0] and matches(self.local(shown), outcomes[-1][1])

        try:
            assert wait_for(works, "the output") if "retry" in block.marks else works()
        except AssertionError as error:
            printed = outcomes[-1][1] if outcomes else error
            raise AssertionError(f"line {block.line}:\n{block.code}\ngave:\n{printed}") from None

    def _script(self, block: Block) -> str:
        if block.language == "sh":
            return block.code
        if block.language == "toml":
            (self.directory / "lasthop.toml").write_text(self.local(block.code))
            # Neither is any real secret, and the address is never called.
            variables = re.findall(r'_env = "(\w+)"', block.code)
            values = {
                it: "http://127.0.0.1:19489" if "WEBHOOK" in it else "whsec_" + 32 * "a"
                for it in variables
            }
            env = " ".join(f"{name}={value}" for name, value in values.items())
            options = f"--data {self.home}/settings --listen 127.0.0.1:19488 --config lasthop.toml"
            return f"{env} lasthop serve {options}"
        (self.home / "example").write_text(self.local(block.code))
        return f"{INTERPRETERS[block.language]} {self.home}/example"
