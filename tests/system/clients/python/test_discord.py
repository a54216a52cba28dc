"""The integration for discord.py, with the real library and a stand-in for Discord."""

import sys

import pytest
from harness import client
from harness.chats import serving
from harness.discord_chat import MODAL_SUBMIT, DiscordChat
from harness.discord_requests import check_requests
from harness.lasthop import wait_for
from harness.manual import example
from harness.node import running

SETTING = "import discord_bots\ndiscord_bots.use_the_stand_in()\n"
BOT = """import discord, lasthop, os
from discord.ext import commands
from lasthop.integrations import discord as integration

intents = discord.Intents.default()
bot = commands.Bot(commands.when_mentioned, intents=intents, guild_ready_timeout=0.05)
integration.instrument(bot, labels={"team": "a"})

@bot.event
async def on_ready():
    print("ready", flush=True)
%s
bot.run(os.environ["DISCORD_TOKEN"], log_handler=None)"""

# The habits of harness/discord_requests.py.
HABITS = """
turns = []

@bot.listen()
async def on_message(message):
    habit = message.content.split()[-1]
    if habit == "ignore": lasthop.no_reply()
    if habit == "answer": await message.reply("It is 42.")
    if habit == "crash": await message.reply("The first half."); raise KeyError
    if habit == "later": turns.append(message)
    if habit == "now": await turns.pop().reply("It is 43.")
    if habit == "progress":
        with lasthop.progress(): await message.reply("Step one is done.")

@bot.listen()
async def on_interaction(it):
    if it.type == discord.InteractionType.component: await it.channel.send("You clicked.")

@bot.tree.command()
async def ask(it: discord.Interaction):
    habit = it.channel.name
    if habit == "form": return await it.response.send_modal(discord.ui.Modal(title="Ask"))
    await it.response.defer(ephemeral=habit == "ephemeral")
    if habit == "crash": raise KeyError
    if habit != "thinking": await it.followup.send("It is 42.")
"""


@pytest.fixture
def discord():
    with serving(DiscordChat()) as it:
        yield it


@pytest.fixture
def start(discord, service):
    env = client.python_environment(discord.env | {"LASTHOP_URL": service.url})
    return lambda script: running([sys.executable, "-c", SETTING + script], env)


def comes_to(service, channel, id, expected):
    client.comes_to(service, job_id := f"discord/{channel}/{id}/901", expected)
    return service.job(job_id)


@pytest.mark.quick
def test_which_events_are_jobs(discord, service, start, tmp_path):
    check_requests(discord, service, tmp_path, lambda: start(BOT % HABITS))


def test_an_error_that_the_library_swallows_fails_the_job(discord, service, start):
    handlers = """
@bot.command()
async def half(context, told: bool):
    await context.send("The first half.")
    raise KeyError

@bot.event
async def on_command_error(context, error):
    if context.args[-1]: await context.send("Ach!")

class Form(discord.ui.Modal, title="Ask"):
    async def on_submit(self, it):
        await it.response.send_message("The first half.")
        raise KeyError

@bot.tree.command()
async def ask(it: discord.Interaction):
    await it.response.send_modal(Form(custom_id="ask"))
"""
    with start(BOT % handlers) as bot:
        assert bot.stdout.readline() == "ready\n"
        room = discord.channel
        jobs = [
            comes_to(service, room, discord.ask("ann", text="half no"), "wrong_content"),
            comes_to(service, room, discord.ask("ann", text="half yes"), "delivered"),
        ]
        comes_to(service, room, discord.interact(room), "exempt")
        jobs.append(comes_to(service, room, discord.interact(room, MODAL_SUBMIT), "wrong_content"))
    assert {(it["outcome"], it["summary"]) for it in jobs} == {("failed", "KeyError")}


def test_a_bot_with_only_slash_commands_owes_nothing_to_a_mention(discord, service, start):
    with start(BOT % "") as bot:
        assert bot.stdout.readline() == "ready\n"
        discord.ask("ann")
        comes_to(service, discord.channel, discord.interact(discord.channel), "not_attempted")
    assert len(service.sql("FROM jobs")) == 1


def test_the_manuals_bot(discord, service, start):
    with start(example("discord-py-bot")):
        wait_for(lambda: discord.gateway.bots, "the bot to connect")
        comes_to(service, discord.channel, discord.ask("ann"), "delivered")
        discord.faults[discord.channel] = [None, "not_in_channel"]
        comes_to(service, discord.channel, discord.ask("ann"), "send_failed")
