from collections.abc import Iterator
from pathlib import Path

import pytest
from harness.kafka import Broker
from harness.lasthop import WRITE_TOKEN, Service
from harness.receiver import Receiver


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """One real broker for the whole run. Use topics of your own, and do not stop it."""
    with Broker(tmp_path_factory.mktemp("broker")) as it:
        yield it


@pytest.fixture
def service(tmp_path: Path) -> Iterator[Service]:
    """An empty embedded service with the default settings. Its store is `tmp_path / "data"`."""
    with Service("serve", "--data", tmp_path / "data") as it:
        yield it


@pytest.fixture
def with_token(tmp_path: Path) -> Iterator[Service]:
    """Like `service`, but a write needs `WRITE_TOKEN`."""
    env = {"LASTHOP_WRITE_TOKEN": WRITE_TOKEN}
    with Service("serve", "--data", tmp_path / "data", env=env) as it:
        yield it


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Service]:
    """Like `service`, but all of a file's tests share it. Use job ids of your own."""
    with Service("serve", "--data", tmp_path_factory.mktemp("data")) as it:
        yield it


@pytest.fixture
def receiver() -> Iterator[Receiver]:
    with Receiver() as it:
        yield it


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> None:
    """So that no test's spool is the user's, or another test's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
