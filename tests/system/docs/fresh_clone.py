"""Gets Lasthop in three ways from a clone of the last commit, and then follows the README.

That builds it from nothing, so only `scripts/test --install` runs this file.
"""

import os
import shutil
import signal
import subprocess
import time

import pytest
from harness.lasthop import ROOT, environment, free_port, request, wait_for
from harness.manual import example
from harness.terminal import Terminal

BUILD_SECONDS = 3600


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone") / "lasthop"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    return clone


def fresh_environment(home):
    """With nothing of this checkout's, and with what the examples install on the path."""
    env = environment({"CARGO_INSTALL_ROOT": str(home / ".local")})
    env["PATH"] = f"{home}/.local/bin:{env['PATH']}"
    own = "CARGO_TARGET_DIR", "DUCKDB_LIB_DIR"
    return {name: value for name, value in env.items() if name not in own}


def install(script, clone, home):
    # The tools' own settings stay where they are, in the real home.
    script = script.replace("~/", f"{home}/").replace("$HOME", str(home))
    env = fresh_environment(home)
    subprocess.run(["bash", "-ec", script], cwd=clone, env=env, check=True, timeout=BUILD_SECONDS)


def follow_the_readme(binary, directory):
    with Terminal(directory / "terminal", binary) as terminal:
        terminal.follow(ROOT / "README.md")


def test_the_first_run_builds_and_serves_the_demo(clone, tmp_path):
    address, began = f"127.0.0.1:{free_port()}", time.monotonic()
    env = fresh_environment(tmp_path) | {"LASTHOP_LISTEN": address}
    demo = subprocess.Popen(
        ["bash", "-c", example("first-run")], cwd=clone, env=env, process_group=0
    )

    def has_orphans():
        assert demo.poll() is None
        try:
            return request(f"http://{address}/v1/queries/orphans").json()
        except OSError:
            time.sleep(1)

    try:
        wait_for(has_orphans, "the demo", BUILD_SECONDS)
    finally:
        os.killpg(demo.pid, signal.SIGTERM)
        demo.wait()
    print(f"The first run took {time.monotonic() - began:.0f} s")
    follow_the_readme(clone / "target/release/lasthop", tmp_path)


def test_the_archive(clone, tmp_path):
    install(example("install-archive"), clone, tmp_path)
    follow_the_readme(tmp_path / ".local/bin/lasthop", tmp_path)


def test_cargo_install_needs_no_clone_afterwards(clone, tmp_path):
    # This spares it the dependencies that the first run has built.
    install("export CARGO_TARGET_DIR=$PWD/target\n" + example("install-cargo"), clone, tmp_path)
    shutil.rmtree(clone)
    follow_the_readme(tmp_path / ".local/bin/lasthop", tmp_path)
