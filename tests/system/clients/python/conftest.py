from collections.abc import Iterator

import pytest
from harness import client
from harness.lasthop import Service


@pytest.fixture(scope="module")
def connected(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Service]:
    """A service to which this process reports. All of a file's tests share it."""
    with client.connected(tmp_path_factory.mktemp("client")) as it:
        yield it
