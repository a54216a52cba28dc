"""Runs OpenClaw's real gateway, as scripts/fetch-openclaw installs it, in a home of its own."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from harness.lasthop import ROOT, free_port, request, wait_for
from harness.manual import example
from harness.openclaw_chats import Discord, Slack
from harness.openclaw_fakes import Model, Telegram

NODE = ROOT / ".cache/openclaw-node/bin"
OPENCLAW = ROOT / ".cache/openclaw/node_modules/openclaw/openclaw.mjs"
# The state of a home in which the Slack and Discord channels are installed.
INSTALLED = ROOT / ".cache/openclaw/home/.openclaw/state"
TOKEN = "gateway-token"
PLUGINS = ["slack", "discord", "admin-http-rpc"]
ANYONE: dict[str, Any] = {"dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open"}
# One bot for each way of streaming a reply. The first has OpenClaw's default.
BOT, PREVIEW_BOT, BLOCK_BOT = "1001:default", "1002:preview", "1003:block"
# Slack apps: OpenClaw's defaults, one that answers in threads, and one that streams.
APPS = APP, THREAD_APP, STREAM_APP = "default", "thread", "stream"
# The Discord channel in which OpenClaw opens a thread for each request.
AUTO_THREAD = "200000000000000084"


class Gateway:
    def __init__(
        self,
        home: Path,
        model: Model,
        telegram: Telegram,
        slack: Slack,
        discord: Discord,
        env: dict[str, str],
    ) -> None:
        assert INSTALLED.exists(), "OpenClaw is not installed: run scripts/fetch-openclaw"
        self.home = home
        self.model = model
        self.telegram = telegram
        self.slack = slack
        self.discord = discord
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None
        # Nothing is inherited, so that the gateway finds no key of a real model or channel.
        self.env = env | {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": f"{NODE}:/usr/bin:/bin",
            "SLACK_API_URL": f"{slack.url}/api/",
            "DISCORD_API_URL": f"{discord.url}/api/v10",
            "NPM_CONFIG_OFFLINE": "true",
            "DO_NOT_TRACK": "1",
            "OPENCLAW_DISABLE_BONJOUR": "1",
            "OPENCLAW_NO_AUTO_UPDATE": "1",
            "OPENCLAW_NO_RESPAWN": "1",
        }
        shutil.copytree(INSTALLED, home / ".openclaw/state")
        (home / ".openclaw/openclaw.json").write_text(json.dumps(self._config()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(self.log()[-4000:])

    def _config(self) -> dict[str, Any]:
        bot = ANYONE | {"apiRoot": self.telegram.url, "groups": {"*": {"requireMention": False}}}
        blocks = {"mode": "off", "block": {"enabled": True}}
        apps: dict[str, dict[str, Any]] = {
            name: ANYONE
            | {"mode": "http", "webhookPath": f"/slack/{name}"}
            | {"botToken": f"xoxb-{name}", "signingSecret": Slack.SECRET}
            for name in APPS
        }
        apps[THREAD_APP] |= {"replyToMode": "all"}
        apps[STREAM_APP] |= {"streaming": {"mode": "partial"}}
        guild = {"channels": {"*": {}, AUTO_THREAD: {"autoThread": True}}}
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "apiKey": "none",
            "api": "openai-completions",
            "models": [{"id": "scripted", "name": "Scripted", "contextWindow": 200000}],
        }
        return {
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": TOKEN},
                "controlUi": {"enabled": False},
            },
            "discovery": {"mdns": {"mode": "off"}},
            "telemetry": {"enabled": False},
            "update": {"checkOnStart": False},
            "logging": {"file": str(self.home / "openclaw.log")},
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"fake": provider}},
            "agents": {
                "defaults": {
                    "model": {"primary": "fake/scripted"},
                    "skipBootstrap": True,
                    "silentReply": {"group": "allow"},
                }
            },
            # Without this, only the first bot answers in groups.
            "bindings": [
                {"agentId": "main", "match": {"channel": channel, "accountId": "*"}}
                for channel in ("telegram", "slack")
            ],
            # A chat is a session of its own, so that one scene cannot disturb the next.
            "session": {"dmScope": "per-channel-peer"},
            "tools": {"toolSearch": False, "profile": "full"},
            "channels": {
                "telegram": bot
                | {
                    "accounts": {
                        "default": bot | {"botToken": BOT},
                        "preview": bot
                        | {"botToken": PREVIEW_BOT, "streaming": {"mode": "partial"}},
                        "block": bot | {"botToken": BLOCK_BOT, "streaming": blocks},
                    },
                },
                "slack": ANYONE | {"accounts": apps},
                "discord": ANYONE
                | {
                    "token": "discord-token",
                    "applicationId": Discord.BOT,
                    "guilds": {Discord.GUILD: guild},
                    "commands": {"native": False},
                    "voice": {"enabled": False},
                },
            },
            "plugins": {
                "allow": ["telegram", *PLUGINS],
                "slots": {"memory": "none"},
                "entries": {name: {"enabled": True} for name in PLUGINS},
            },
        }

    def command(self, *args: object) -> str:
        """Runs `openclaw ARGS` to its end."""
        command = [str(NODE / "node"), str(OPENCLAW), *map(str, args)]
        done = subprocess.run(
            command,
            env=self.env,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, plugin: Path, name: str) -> None:
        """Takes the manual's first steps. The caller builds the client and starts the gateway."""
        for step in example("openclaw-install").splitlines()[1:3]:
            own = step.replace("./clients/openclaw", shlex.quote(str(plugin)))
            self.command(*shlex.split(own.replace(".lasthop.", f".{name}."))[1:])

    def events_url(self, app: str) -> str:
        return f"http://127.0.0.1:{self.port}/slack/{app}"

    def start(self) -> None:
        self.telegram.polled.clear()
        with (self.home / "gateway.log").open("ab") as log:
            self.process = subprocess.Popen(
                [str(NODE / "node"), str(OPENCLAW), "gateway", "run"],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_for(self._connected, "the gateway to reach its channels", 600)

    def _connected(self) -> bool:
        assert self.process and self.process.poll() is None, f"the gateway exited:\n{self.log()}"
        return (
            self.telegram.polled >= {BOT, PREVIEW_BOT, BLOCK_BOT}
            and self.discord.connected.is_set()
            and all(f"http mode listening at /slack/{app}" in self.log() for app in APPS)
        )

    def kill(self) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def log(self) -> str:
        log = self.home / "gateway.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def call(self, method: str, **params: object) -> Any:
        answer = request(
            f"http://127.0.0.1:{self.port}/api/v1/admin/rpc",
            json.dumps({"method": method, "params": params}).encode(),
            {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"},
        )
        assert answer.status == 200, answer.text
        return answer.json()["payload"]
