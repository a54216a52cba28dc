"""Usage: generate.py [DIR]. Writes the dashboards' JSON into DIR, by default json/ beside it."""

import sys
from pathlib import Path

import delivery
import health
from grafana_foundation_sdk.cog.encoder import JSONEncoder


def main() -> None:
    directory = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "json"
    for name, dashboard in [("delivery", delivery.build()), ("health", health.build())]:
        text = JSONEncoder(sort_keys=True, indent=2).encode(dashboard)
        (directory / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
