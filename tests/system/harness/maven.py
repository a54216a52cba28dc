"""Builds the repository's small Java programs."""

import subprocess
from pathlib import Path

from harness.lasthop import ROOT


def java_command(project: Path, artifact: str) -> list[str]:
    """Compiles `project` if it has changed, and gives the command up to the main class."""
    output = ROOT / ".cache/java" / artifact
    built = output / "built"
    sources = [*project.rglob("*"), *(ROOT / "schemas").glob("*.avsc")]
    if not built.exists() or built.stat().st_mtime < max(file.stat().st_mtime for file in sources):
        maven = ["mvn", "--batch-mode", "--quiet", "--file", str(project / "pom.xml"), "compile"]
        # Maven logs to standard output, which is for data.
        subprocess.run(maven, check=True, stdout=2)
        built.touch()
    classpath = f"{output}/classes:{output}/dependency/*"
    return ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classpath]
