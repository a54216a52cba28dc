"""Runs programs on Node that use the TypeScript client, as `scripts/build-clients` has built it."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.lasthop import ROOT, environment

PACKAGE = ROOT / "clients/typescript"
LIBRARIES = ROOT / ".cache/chat-libraries/node_modules"


def application(directory: Path) -> Path:
    """Makes a folder in which `lasthop` and the chat libraries can be imported."""
    assert (PACKAGE / "dist").exists(), "the client is not built: run scripts/build-clients"
    (directory / "node_modules").symlink_to(LIBRARIES)
    (folder := directory / "application").joinpath("node_modules").mkdir(parents=True)
    (folder / "node_modules/lasthop").symlink_to(PACKAGE)
    return folder


@contextmanager
def _command(script: str) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as directory:
        file = application(Path(directory)) / "main.mjs"
        file.write_text(f'import * as lasthop from "lasthop";\n{script}')
        yield ["node", str(file)]


def node(script: str, env: Mapping[str, str], code: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs a module in which the client is `lasthop`, and checks its exit code."""
    with _command(script) as command:
        done = subprocess.run(
            command, env=environment(env), capture_output=True, text=True, timeout=300
        )
    assert done.returncode == code, done.stderr
    assert "Lasthop could not" not in done.stderr, done.stderr
    return done


@contextmanager
def running(
    command: list[str], env: Mapping[str, str], cwd: Path | None = None
) -> Iterator[subprocess.Popen[str]]:
    """A program that is killed afterwards. It has pipes for its input and its output."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=environment(env), cwd=cwd, stdin=pipe, stdout=pipe, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def node_running(script: str, env: Mapping[str, str]) -> Iterator[subprocess.Popen[str]]:
    with _command(script) as command, running(command, env) as process:
        yield process
