"""A Matrix homeserver on loopback, which federates with nobody."""

import json
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.lasthop import ROOT, free_port, request, wait_for

PROGRAM = ROOT / ".cache/synapse/bin/synapse_homeserver"
SERVER_NAME = "example.com"


@dataclass
class User:
    url: str
    id: str
    token: str

    def call(self, method: str, path: str, body: object) -> Any:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        answer = request(
            f"{self.url}/_matrix/client{path}", json.dumps(body).encode(), headers, method
        )
        assert answer.status == 200, answer.text
        return answer.json()

    def say(self, room: str, text: str, thread: str | None = None) -> str:
        content: dict[str, object] = {"msgtype": "m.text", "body": text}
        if thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread}
        path = f"/v3/rooms/{room}/send/m.room.message/{uuid.uuid4()}"
        return str(self.call("PUT", path, content)["event_id"])

    def read(self, room: str, event_id: str, **more: str) -> None:
        self.call("POST", f"/v3/rooms/{room}/receipt/m.read/{event_id}", more)


def register(url: str, name: str) -> User:
    asked = {"username": name, "password": "unused", "auth": {"type": "m.login.dummy"}}
    made = User(url, "", "").call("POST", "/v3/register", asked)
    return User(url, made["user_id"], made["access_token"])


@contextmanager
def running(directory: Path, registration: str) -> Iterator[str]:
    """Gives its URL. `registration` is an application service's."""
    port, unlimited = free_port(), {"per_second": 1000, "burst_count": 1000}
    (directory / "service.yaml").write_text(registration)
    listener = {"port": port, "type": "http", "bind_addresses": ["127.0.0.1"]}
    settings = {
        "server_name": SERVER_NAME,
        "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "app_service_config_files": ["service.yaml"],
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "macaroon_secret_key": "of this test",
        "rc_message": unlimited,
        "rc_registration": unlimited,
    }
    (directory / "homeserver.yaml").write_text(json.dumps(settings))
    command, url = [str(PROGRAM), "-c", "homeserver.yaml"], f"http://127.0.0.1:{port}"
    with (log := directory / "synapse.log").open("wb") as sink:
        process = subprocess.Popen(command, cwd=directory, env={}, stdout=sink, stderr=sink)

    def ready() -> bool:
        assert process.poll() is None, log.read_text()
        try:
            return request(f"{url}/health").status == 200
        except OSError:
            return False

    try:
        wait_for(ready, "Synapse to start", 300)
        yield url
    finally:
        process.kill()
        process.wait()
