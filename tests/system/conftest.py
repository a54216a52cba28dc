from collections.abc import Iterator

import pytest
from harness.kafka import Broker


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """One real broker for the whole run. Use topics of your own, and do not stop it."""
    with Broker(tmp_path_factory.mktemp("broker")) as shared:
        yield shared
