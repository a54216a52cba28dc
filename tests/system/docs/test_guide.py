"""Runs each recipe of the manual as it is written, and compares what it prints."""

import re
import subprocess

import pytest
from harness.client import python
from harness.lasthop import BINARY, ROOT, Service, environment

SECTIONS = (ROOT / "docs/guide.md").read_text().split("\n## ")[1:]
SECTIONS += (ROOT / "docs/reconciling.md").read_text().split("\n## ")[1:2]


@pytest.mark.quick
@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.splitlines()[0])
def test_a_recipe_prints_what_the_guide_shows(section, tmp_path):
    [script] = re.findall(r"```sh\n(.*?)```", section, re.S)
    [shown] = re.findall(r"```text\n(.*?)```", section, re.S)
    (tmp_path / "lasthop").symlink_to(BINARY.resolve())
    with Service("serve", "--data", tmp_path / "data") as service:
        for program in re.findall(r"```python\n(.*?)```", section, re.S):
            python(f"{program}\nlasthop.flush(90)", {"LASTHOP_URL": service.url})
        env = environment({"LASTHOP_URL": service.url, "LASTHOP_SEND_TIMEOUT": "90s"})
        env["PATH"] = f"{tmp_path}:{env['PATH']}"
        done = subprocess.run(
            ["sh", "-euc", script],
            env=env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == shown
