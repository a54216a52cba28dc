"""A Slack export and DiscordChatExporter's JSON, in the shapes that those programs write."""

import json
import shlex
import shutil
from datetime import UTC, datetime

import pytest
from harness.lasthop import lasthop, rows
from harness.manual import example

DAY = 1_700_000_000


def write(path, value, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False), encoding)


def ts(second):
    return f"{DAY + second}.000100"


def slack_export(folder, encoding="utf-8"):
    def said(second, user, text, thread=None, **more):
        own = {"type": "message", "user": user, "ts": ts(second), "text": text, **more}
        return own | ({"thread_ts": ts(thread)} if thread is not None else {})

    renamed = {"subtype": "bot_message", "bot_id": "B1", "username": "Helper"}
    files = {
        "users.json": [{"id": "U1"}, {"id": "UBOT", "is_bot": True, "profile": {"bot_id": "B1"}}],
        "channels.json": [{"id": "C1", "name": "général", "members": ["U1", "UBOT"]}],
        "dms.json": [
            {"id": "D1", "members": ["U1", "UBOT"]},
            {"id": "D2", "members": ["U1", "U2"]},
        ],
        "général/2023-11-14.json": [
            said(0, "UBOT", "<@UBOT> has joined the channel", subtype="channel_join"),
            said(1, "U1", "<@UBOT> answered the next day", 1, reply_count=1),
            said(2, "U2", "<@UBOT|helper> left with a placeholder", 2, reply_count=1),
            said(3, "UBOT", "Un instant…", 2, bot_id="B1"),
            said(4, "U1", "<@UBOT> whose reply is after the export's end", 4, reply_count=1),
        ],
        "général/2023-11-15.json": [said(90_000, None, "42", 1, **renamed)],
        "D1/2023-11-14.json": [said(5, "U1", "Ignored")],
        "D2/2023-11-14.json": [said(6, "U1", "Between two people")],
    }
    for name, value in files.items():
        write(folder / name, value, encoding)
    return folder


@pytest.mark.quick
@pytest.mark.parametrize("form", ["folder", "zip", "zip of a folder", "utf-8-sig", "utf-16"])
def test_a_slack_export(tmp_path, form):
    path = slack_export(tmp_path / "all/export", form if form.startswith("utf") else "utf-8")
    if form.startswith("zip"):
        (path / "._users.json").write_bytes(b"\0\5")
        path = shutil.make_archive(
            tmp_path / "export", "zip", path if form == "zip" else path.parent
        )
    done = lasthop("audit", "--from", "Slack", path, "--format", "json")
    assert [(it["job_id"], it["link"]) for it in json.loads(done.stdout)] == [
        (f"slack/C1/{ts(2)}", f"https://slack.com/archives/C1/p{DAY + 2}000100"),
        (f"slack/D1/{ts(5)}", f"https://slack.com/archives/D1/p{DAY + 5}000100"),
    ]
    assert f"C1/{ts(4)}" in done.stderr and "the export lacks its replies" in done.stderr


def test_options_narrow_an_export(tmp_path):
    export = "audit", "--from", "slack", slack_export(tmp_path)
    assert len(rows(*export, "--channel", "D1")) == 1
    assert len(rows(*export, "--as-of", DAY + 5000)) == 3
    assert "not an all clear" in lasthop(*export, "--since", "7d").stdout
    assert "no channel with the id C9" in lasthop(*export, "--channel", "C9", code=2).stderr


def discord_file(channel, kind, parent, messages, **more):
    def at(second):
        return datetime.fromtimestamp(DAY + second, UTC).isoformat()

    def user(name):
        id = {"Ann": "11", "Bob": "12", "Helper": "99"}[name]
        return {"id": id, "name": name.lower(), "nickname": name, "isBot": name == "Helper"}

    def said(second, who, text, fields=()):
        own = {"id": str(second), "type": "Default", "timestamp": at(second), "content": text}
        empty = {key: [] for key in ("attachments", "embeds", "stickers", "reactions")}
        mentions = [user("Helper")] if "@Helper" in text else []
        people = {"author": user(who), "mentions": mentions, "timestampEdited": None}
        return own | empty | people | dict(fields)

    return {
        "guild": {"id": "7", "name": "A guild"},
        "channel": {"id": channel, "type": kind, "categoryId": parent, "name": "general"},
        "dateRange": {"after": None, "before": None},
        "exportedAt": at(10_000),
        "messages": [said(*it) for it in messages],
        **more,
    }


@pytest.mark.quick
def test_a_discord_export(tmp_path):
    reply = {"type": "Reply", "reference": {"type": "Default", "messageId": "101"}}
    top = [
        (101, "Ann", "@Helper answered by a reply"),
        (102, "Bob", "@Helper ignored"),
        (103, "Helper", "", reply | {"embeds": [{"title": "42", "description": ""}]}),
        (104, "Ann", "@Helper thanks!"),
        (105, "Helper", "Started a thread.", {"type": "ThreadCreated"}),
        (5000, "Ann", "@Helper answered in its thread"),
        (9999, "Bob", "@Helper too late to tell"),
    ]
    write(tmp_path / "general.json", discord_file("1", "GuildTextChat", "5", top))
    alone = lasthop("audit", "--from", "discord", tmp_path / "general.json")
    assert "--include-threads" in alone.stderr and alone.stdout.startswith("2 of 3 ")
    thread = discord_file("5000", "GuildPublicThread", "1", [(5001, "Helper", "42")])
    write(tmp_path / "thread.json", thread)
    [lost] = rows("audit", "--from", "discord", tmp_path)
    assert (lost["job_id"], lost["link"]) == (
        "discord/1/102",
        "https://discord.com/channels/7/1/102",
    )


def test_the_manuals_commands_find_the_unanswered_requests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("Acme Slack export", "zip", slack_export(tmp_path / "slack"))
    ignored = discord_file("1", "GuildTextChat", "5", [(1, "Ann", "@Helper ignored")])
    write(tmp_path / "exports/general.json", ignored)
    for line in example("witness-exports").splitlines():
        assert "got no answer" in lasthop(*shlex.split(line, comments=True)[1:]).stdout


def test_what_is_no_export_is_named_and_not_quoted(tmp_path):
    write(tmp_path / "other.json", {"guild": "zanzibar"})
    (tmp_path / "broken.zip").write_text("zanzibar")
    for chat, name, cause in [
        ("slack", "", "is not a Slack export"),
        ("slack", "broken.zip", "cannot read"),
        ("slack", "absent", "cannot read"),
        ("discord", "other.json", "is not an export in DiscordChatExporter's JSON"),
    ]:
        said = lasthop("audit", "--from", chat, tmp_path / name, code=2).stderr
        assert cause in said and "zanzibar" not in said
