"""Usage: generate.py [DIR]. Writes the dashboards' JSON into DIR, by default json/ beside it."""

import sys
from pathlib import Path

import delivery
import health
import jobs
from grafana_foundation_sdk.cog.encoder import JSONEncoder


def main() -> None:
    directory = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "json"
    for module in [delivery, health, jobs]:
        text = JSONEncoder(sort_keys=True, indent=2).encode(module.build())
        (directory / f"{module.__name__}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
