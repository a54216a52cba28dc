"""Being unable to read is never silence, and a witness that is not reading shows."""

import json

import pytest
from harness.fleet import fleet
from harness.lasthop import Service, ago, lasthop, wait_for
from harness.receiver import notifying
from harness.witness import FAST, Witness, audit


def test_a_refused_or_missing_token_is_named(chat, witness):
    witness.env[chat.token_variable] = "xoxb-wrong"
    said = witness.once(code=2)
    assert "refuses the token" in said and chat.token_variable in said and "xoxb" not in said
    witness.env[chat.token_variable] = ""
    assert f"set {chat.token_variable}" in witness.once(code=2)


def test_a_channel_that_cannot_be_read_gets_no_verdict_until_it_can(chat, witness):
    other = chat.add_channel()
    hidden, shown = chat.ask("ann", 40), chat.ask("bob", 40, channel=other)
    chat.forbidden.add(chat.channel)
    cure = {"slack": "channels:history", "discord": "READ_MESSAGE_HISTORY"}[chat.name]
    done = audit(chat, code=2)
    assert cure in done.stderr and chat.job_id(shown, channel=other) in done.stdout
    said = witness.once(code=2)
    assert cure in said and chat.channel in said
    assert witness.verdicts().keys() == {chat.job_id(shown, channel=other)}

    chat.forbidden.clear()
    witness.once()
    assert witness.verdicts()[chat.job_id(hidden)] == "abandoned"


def test_a_channel_that_the_bot_is_not_in_is_named(chat, witness):
    chat.ask("ann", 40)
    chat.strangers.add(chat.channel)
    said = witness.once("--channel", chat.channel, code=2)
    assert (
        chat.channel in said and {"slack": "/invite", "discord": "View Channel"}[chat.name] in said
    )
    assert "no channel that the bot can read" in witness.once(code=2)
    assert "Every request" not in audit(chat, code=2).stdout
    assert witness.verdicts() == {}


def test_no_request_is_no_all_clear(chat):
    assert "not an all clear" in audit(chat).stdout
    chat.say("bot", "42", 39, thread=chat.ask("ann", 40))
    assert audit(chat, "--fail-on", "abandoned").stdout == "Every request got an answer (1).\n"
    chat.ask("ann", 60 * 24 * 8)
    audit(chat, "--fail-on", "abandoned")
    audit(chat, "--fail-on", "abandoned", "--since", "9d", code=1)


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_a_missing_scope_for_one_kind_hides_no_other(chat, witness):
    asked = chat.ask("ann", 40)
    chat.unlistable.add("im")
    assert "im:read" in witness.once(code=2)
    assert witness.verdicts() == {chat.job_id(asked): "abandoned"}


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_an_emptied_channel_is_readable_and_withheld_text_is_not(chat, witness):
    chat.delete(chat.say("ann", "Oops", 50))
    witness.once()
    chat.say("ann", f"<@{chat.user('other')}> What is the total?", 40)
    chat.say("other", "The total is 42.", 39)
    chat.has_content_intent = False
    assert "Message Content Intent" in witness.once("--bot", chat.user("other"), code=2)
    assert witness.verdicts() == {}


def test_it_waits_as_long_as_it_is_told(chat, witness):
    asked = chat.ask("ann", 40)
    chat.rate_limits = [1]
    witness.once()
    assert chat.calls[1].at - chat.calls[0].at >= 1
    assert witness.verdicts() == {chat.job_id(asked): "abandoned"}


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_its_state_shows_and_outlasts_a_restart_until_it_is_retired(chat, witness):
    service = witness.service

    def comes_to(state):
        own = {"witness": "slack/UBOT", "state": state}
        wait_for(lambda: service.metric_if_any("lasthop_witness_state", **own), state)
        return lasthop("report", env=witness.env).stdout

    with witness.running("--interval", "300ms", *FAST):
        comes_to("reading")
        assert "running already" in witness.once(code=2)
        asked = chat.ask("ann", 11)
        wait_for(lambda: service.job(chat.job_id(asked)), "the request")
        chat.forbidden.add(chat.channel)
        comes_to("failing")
        wait_for(
            lambda: "channels:history" in lasthop("report", env=witness.env).stdout, "the cause"
        )
        chat.forbidden.clear()
        comes_to("reading")
    service.stop()
    service.start()
    assert "The witness slack/UBOT has stopped" in comes_to("stopped")

    report = {"name": "slack/UBOT", "surface": "slack", "read_until": ago(minutes=31)}
    body = json.dumps(report | {"problems": [], "next_within_seconds": 600}).encode()
    assert service.request("/v1/witnesses", body).status == 204
    assert "is behind" in comes_to("behind")
    lasthop("watch", "slack", "--retire", "slack/UBOT", env=witness.env)
    assert service.status()["witnesses"] == []


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_the_scopes_emit_look_and_read_are_enough(chat, tmp_path):
    (config := tmp_path / "lasthop.toml").write_text(
        '[tokens.witness]\nsecret_env = "LASTHOP_OWN"\ncan = ["emit", "look", "read"]'
    )
    secret = "the-witnesses-own-secret"
    env = {"LASTHOP_OWN": secret, "LASTHOP_READ_TOKEN": "r" * 20, "LASTHOP_WRITE_TOKEN": "w" * 20}
    with Service("serve", "--data", tmp_path / "data", "--config", config, env=env) as service:
        witness = Witness(chat, service, tmp_path / "state")
        witness.env["LASTHOP_WRITE_TOKEN"] = secret
        asked = chat.ask("ann", 70)
        chat.react("ann", chat.say("bot", "42", 69, thread=asked))
        witness.report("j", chat.address(), ("job_finished", 170, {"lossy_reporting": True}))
        with witness.running(*FAST):
            wait_for(lambda: service.status()["witnesses"], "its report")
            wait_for(lambda: witness.witnessed("not_found"), "its look")
        assert witness.verdicts() == {chat.job_id(asked): "seen", "j": "not_attempted"}


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_receivers_hear_that_it_has_stopped_and_that_it_reads_again(chat, receiver, tmp_path):
    def statuses():
        return [(it["kind"], it["status"]) for it in receiver.items("notifications")]

    settings = f'[[notify]]\nurl = "{receiver.url}"\nmatch.surface = "email"'
    with notifying(tmp_path, settings) as service:
        witness = Witness(chat, service, tmp_path / "state")
        with witness.running("--interval", "300ms", *FAST):
            wait_for(lambda: service.status()["witnesses"], "its report")
        assert "the witness slack/UBOT is stopped" in receiver.notifications(1)[0]["text"]
        with witness.running("--interval", "300ms", *FAST):
            receiver.notifications(2)
            assert statuses()[:2] == [("witness", "firing"), ("witness", "resolved")]


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_it_works_through_any_shard_of_a_fleet(chat, broker, tmp_path):
    asked, topic = chat.ask("ann", 40), broker.create_topic()
    with fleet(broker, topic, tmp_path, ["0", "1", "2-3"]) as (service, *_):
        witness = Witness(chat, service, tmp_path / "state")
        with witness.running("--interval", "200ms", *FAST):
            wait_for(lambda: service.job(chat.job_id(asked)), "the request")
            chat.say("bot", "42", thread=asked)
            wait_for(lambda: service.job(chat.job_id(asked))["confirmed_by"], "the answer")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["watch", "telegram"], "use slack or discord"),
        (["watch", "slack", "--channel", "#general"], "not its name"),
        (["emit", "--from", "slack", "export.zip"], "lasthop watch slack"),
        (["audit", "--from", "slack", "--timezone", "UTC"], "--timezone does not apply"),
        (["audit", "--from", "slack", "--label", "a=b"], "--label does not apply"),
        (["audit", "events.jsonl", "--since", "1d"], "--since needs --from slack"),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(arguments, cause):
    assert cause in lasthop(*arguments, code=2).stderr
