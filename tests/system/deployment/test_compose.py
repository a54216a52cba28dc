"""docker-compose.yml as Compose reads it, and its Lasthop commands run without containers."""

import importlib.metadata
import json
import re
import subprocess
import urllib.parse
import uuid
from pathlib import Path

import pytest
from harness.lasthop import BINARY, ROOT, Service, environment, wait_for
from harness.prometheus import ALERTMANAGER, PROMETHEUS, TOKENS, load, tool

PROVISIONING = ROOT / "dashboards/grafana/provisioning"


def config(*flags, env=TOKENS):
    command = tool(ROOT / "scripts/fetch-compose").splitlines()
    command += ["--file", ROOT / "docker-compose.yml", "--env-file", "/dev/null", *flags]
    command += ["config", "--format", "json"]
    return subprocess.run(command, env=environment(env), capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = config("--profile", "demo")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def flag(service, name):
    words = [word for argument in service["command"] for word in argument.split("=", 1)]
    return words[words.index(name) + 1]


def mounted(service, inside):
    """The volume or the file of ours that the container has at this path."""
    (mount,) = [m for m in service["volumes"] if Path(inside).is_relative_to(m["target"])]
    return Path(mount["source"]) / Path(inside).relative_to(mount["target"])


def test_demo_traffic_is_optional(services):
    default = set(json.loads(config().stdout)["services"])
    assert default == {"kafka", "lasthop", "prometheus", "alertmanager", "grafana"}
    assert set(services) == default | {"demo"}


@pytest.mark.quick
def test_there_are_no_default_tokens():
    done = config(env={})
    assert done.returncode != 0
    assert "docs/guides/monitoring.md" in done.stderr


def test_services_are_pinned_checked_kept_and_on_loopback(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.M)
    assert [image for image in images if not re.search(r":v?\d+\.\d+", image)] == []
    for name in set(services) - {"demo"}:
        service = services[name]
        assert service["healthcheck"]["test"], name
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}, name
        assert any(mount["type"] == "volume" for mount in service["volumes"]), name
        for bind in (mount for mount in service["volumes"] if mount["type"] == "bind"):
            assert bind["read_only"] and Path(bind["source"]).is_dir(), name


def test_grafana_is_the_version_that_the_dashboards_are_built_for(services):
    built_for = importlib.metadata.version("grafana_foundation_sdk").split("!")[1]
    image = services["grafana"]["image"].split(":")[1]
    assert image.split(".")[:2] == built_for.split(".")[:2]


def test_services_are_wired_together(services):
    def address(name):
        return f"{name}:{services[name]['ports'][0]['target']}"

    prometheus, grafana, lasthop = services["prometheus"], services["grafana"], services["lasthop"]
    for name, directory in [("prometheus", PROMETHEUS), ("alertmanager", ALERTMANAGER)]:
        service = services[name]
        assert mounted(service, flag(service, "--config.file")) == directory / f"{name}.yml"

    settings = load(PROMETHEUS / "prometheus.yml")
    (scrape,), (alerting,) = settings["scrape_configs"], settings["alerting"]["alertmanagers"]
    assert scrape["static_configs"] == [{"targets": [address("lasthop")]}]
    assert scrape["authorization"]["credentials_file"] == prometheus["secrets"][0]["target"]
    assert alerting["static_configs"] == [{"targets": [address("alertmanager")]}]

    (source,) = load(PROVISIONING / "datasources/prometheus.yml")["datasources"]
    (provider,) = load(PROVISIONING / "dashboards/lasthop.yml")["providers"]
    assert source["url"] == f"http://{address('prometheus')}"
    assert len(list(mounted(grafana, provider["options"]["path"]).glob("*.json"))) == 3
    (store,) = load(PROVISIONING / "datasources/lasthop.yml")["datasources"]
    assert store["url"] == flag(lasthop, "--postgres").replace("0.0.0.0", "lasthop")
    password = grafana["environment"][store["secureJsonData"]["password"].lstrip("$")]
    assert password == lasthop["environment"]["LASTHOP_READ_TOKEN"]

    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"INSIDE://{flag(lasthop, '--brokers')}" in advertised.split(",")
    assert flag(lasthop, "--listen") == address("lasthop").replace("lasthop", "0.0.0.0")
    assert mounted(lasthop, flag(lasthop, "--data")) == Path("lasthop")
    assert flag(services["demo"], "--url") == f"http://{address('lasthop')}"


def test_the_commands_carry_demo_traffic_through_kafka(services, broker, tmp_path):
    lasthop, demo = services["lasthop"], services["demo"]
    # Every word that names a place is replaced. Service adds a --listen of its own.
    assert lasthop["command"][:1] + lasthop["command"][1::2] == [
        "serve",
        "--data",
        "--listen",
        "--brokers",
        "--postgres",
    ]
    assert demo["command"][:-1] == ["demo", "--url"]
    local = ["--data", tmp_path, "--brokers", broker.address, "--topic", f"compose-{uuid.uuid4()}"]
    local += ["--postgres", "127.0.0.1:0"]
    with Service("serve", *local, env=lasthop["environment"]) as service:
        check = urllib.parse.urlsplit(lasthop["healthcheck"]["test"][-1]).path
        wait_for(lambda: service.request(check).status == 200, "the health check to pass")
        command = [BINARY, *demo["command"][:-1], service.url]
        with subprocess.Popen(command, env=environment(demo["environment"])) as traffic:
            try:
                wait_for(
                    lambda: service.metric_if_any("lasthop_orphans"), "the demo's orphans", 180
                )
                assert traffic.poll() is None, "the trickle should go on"
            finally:
                traffic.kill()
