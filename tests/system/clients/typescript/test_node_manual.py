"""The package as users get it, and the manual's examples on it."""

import json
import shutil
import subprocess

import pytest
from harness import client
from harness.chats import serving
from harness.discord_chat import DiscordChat
from harness.lasthop import free_port, wait_for
from harness.manual import example, page_text
from harness.node import LIBRARIES, PACKAGE, running

# Only the platforms' addresses differ from a real run.
REDIRECT = """import { DefaultRestOptions } from "discord.js";
DefaultRestOptions.api = process.env.DISCORD_API.replace("/v10", "");"""
TYPED = """import { App } from "@slack/bolt";
import { Client } from "discord.js";
import { Bot } from "grammy";
import * as lasthop from "lasthop";

lasthop.bolt.instrument(new App(), { labels: { team: "a" }, metadata: false });
lasthop.discord.instrument(new Client({ intents: [] }));
lasthop.grammy.instrument(new Bot(""));
export const length: Promise<number> = lasthop.job("n", { jobId: 1 }, async (job: lasthop.Job) =>
  job.send("slack", "C1", { part: 1 }, () => job.id.length));
// @ts-expect-error: the client's own members are not in its types.
lasthop.current()?.transcript;
"""


def check(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An empty folder into which the package was installed, from a copy of its own folder alone."""
    root = tmp_path_factory.mktemp("package")
    built = shutil.ignore_patterns("dist", "node_modules", "*.tgz")
    shutil.copytree(PACKAGE, root / "clients/typescript", ignore=built)
    (folder := root / "around/application").mkdir(parents=True)
    (folder / "package.json").write_text("{}")
    pack, install = example("npm-pack").replace("path/to", str(root)).splitlines()
    quiet = "export npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true"
    check("sh", "-c", f"{quiet}; {pack}", cwd=root)
    check("sh", "-c", f"{quiet}; {install}", cwd=folder)
    assert [it.name for it in folder.glob("node_modules/[!.]*")] == ["lasthop"]
    (folder.parent / "node_modules").symlink_to(LIBRARIES)
    return folder


def start(folder, script, env, *options):
    (folder / "bot.mjs").write_text(script)
    return running(["node", *options, "bot.mjs"], env, folder)


def comes_to(service, expected):
    """Waits until the jobs have these verdicts, oldest first."""

    def found():
        jobs = service.sql("SELECT id FROM jobs ORDER BY started_at")
        return [client.verdict(service, it["id"]) for it in jobs]

    wait_for(lambda: found() == expected, f"the verdicts {expected}", 60)


def test_both_kinds_of_module_get_one_client_with_its_types(folder):
    script = """const required = require("lasthop");
      import("lasthop").then((it) =>
        console.log(it.job === required.job, it.discord === required.discord));"""
    assert check("node", "--eval", script, cwd=folder) == "true true\n"
    for name in "typed.mts", "typed.cts":
        (folder / name).write_text(TYPED)
    options = "--noEmit", "--strict", "--module", "node16", "--skipLibCheck", "--types", "node"
    check(PACKAGE / "node_modules/.bin/tsc", *options, "typed.mts", "typed.cts", cwd=folder)


def test_the_first_example_is_a_whole_discord_bot_with_two_added_lines(folder, service):
    bot = example("discord-js-bot")
    assert sum("lasthop" in line for line in bot.splitlines()) == 2
    (folder / "redirect.mjs").write_text(REDIRECT)
    with serving(DiscordChat()) as discord:
        env = discord.env | {"LASTHOP_URL": service.url}
        with start(folder, bot, env, "--import", "./redirect.mjs"):
            wait_for(lambda: discord.gateway.bots, "the bot to connect")
            discord.ask("ann")
            comes_to(service, ["delivered"])
            discord.faults[discord.channel] = [None, "not_in_channel"]
            discord.ask("ann")
            comes_to(service, ["delivered", "send_failed"])


def test_the_examples_by_hand(folder, service):
    by_hand, queue, recorded = example("js-by-hand"), example("js-hand-off"), example("js-record")
    setting = """const work = async () => "It is 42.", post = async () => "m-1", queue = [];
      import * as lasthop from "lasthop";"""
    use = "await accept('C1'); await answer(queue.pop());"
    env = {"LASTHOP_URL": service.url}
    with start(folder, setting + by_hand + queue + use + recorded, env) as program:
        assert program.wait(90) == 0
    comes_to(service, ["delivered", "delivered"])


def test_the_slash_command(folder, service):
    bot = example("discord-js-bot") + example("discord-js-command")
    (folder / "redirect.mjs").write_text(REDIRECT)
    with serving(DiscordChat()) as discord:
        env = discord.env | {"LASTHOP_URL": service.url}
        with start(folder, bot, env, "--import", "./redirect.mjs"):
            wait_for(lambda: discord.gateway.bots, "the bot to connect")
            discord.interact(discord.channel)
            comes_to(service, ["delivered"])


def test_the_bolt_app(folder, service):
    """Only Socket Mode is replaced, by one event, since the stand-in has none."""
    event = {"type": "app_mention", "channel": "C1", "user": "U1", "ts": "1700.1", "text": "Why?"}
    arrival = f"app.processEvent({{ body: {json.dumps({'event': event})}, ack() {{}} }})"
    bot = example("js-bolt-bot")
    with client.slack() as slack:
        env = {"SLACK_BOT_TOKEN": "xoxb-test", "SLACK_APP_TOKEN": "xapp-test"}
        env |= {"SLACK_API_URL": slack.url, "LASTHOP_URL": service.url}
        with start(folder, bot.replace("app.start()", arrival), env):
            comes_to(service, ["delivered"])


def test_the_grammy_bot_with_an_emulator_that_others_wrote(folder, service):
    port, bot = free_port(), example("grammy-bot")
    emulator = f"""import TelegramServer from "telegram-test-api";
      const server = new TelegramServer({{ host: "127.0.0.1", port: {port} }});
      await server.start();
      const user = server.getClient("1:token");
      await user.sendMessage(user.makeMessage("Why?"));"""
    local = f'TELEGRAM_TOKEN, {{ client: {{ apiRoot: "http://127.0.0.1:{port}" }} }})'
    env = {"TELEGRAM_TOKEN": "1:token", "LASTHOP_URL": service.url}
    with start(folder, emulator + bot.replace("TELEGRAM_TOKEN)", local), env):
        comes_to(service, ["delivered"])


def test_the_manual_names_the_versions_that_are_tested():
    page = page_text("guides/typescript-chats.md")
    for name in "discord.js", "@slack/bolt", "bolt-4", "grammy":
        version = json.loads((LIBRARIES / name / "package.json").read_text())["version"]
        assert version.rpartition(".")[0] in page
