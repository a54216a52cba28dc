"""Lasthop as an application service of a real Synapse, registered as the manual says."""

import re

from harness import hooks, synapse
from harness.hooks import SECRETS, outcome
from harness.lasthop import ROOT, Service, ago, wait_for
from harness.records import post

TEXT = "the-words-of-a-message"


def test_a_member_who_reads_the_room_sees_what_was_owed_to_them(tmp_path):
    [shown] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/providers.md").read_text(), re.S)
    options = ["--data", tmp_path / "data", "--config", hooks.settings(tmp_path)]
    with Service("serve", *options, env=SECRETS) as service:
        registration = shown.replace("https://lasthop.example.com", service.url)
        with synapse.running(tmp_path, registration.replace("HS_TOKEN", SECRETS["MATRIX"])) as url:
            synapse.User(url, "", "AS_TOKEN").call("POST", "/v1/appservice/lasthop/ping", {})
            bot, ann, bob = (synapse.register(url, name) for name in ["bot", "ann", "bob"])
            room = bot.call("POST", "/v3/createRoom", {"preset": "public_chat"})["room_id"]
            for member in (ann, bob):
                member.call("POST", f"/v3/join/{room}", {})

            def answer(job_id, thread=None):
                event_id = bot.say(room, TEXT, thread)
                events = hooks.accepted(job_id, "matrix", event_id, ann.id)
                events[1] |= {"type": "delivered", "occurred_at": ago()}
                post(service, events)
                return event_id

            def states():
                return [outcome(service, job_id) for job_id in sent]

            sent = {"first": answer("first")}
            ann.say(room, TEXT)
            sent["in-thread"] = answer("in-thread", sent["first"])
            sent |= {job_id: answer(job_id) for job_id in ["second", "third"]}
            unseen = "delivered_not_seen"

            bob.read(room, sent["third"])
            wait_for(lambda: service.query("unmatched_receipts"), "Bob's reading")
            assert states() == [unseen] * 4
            ann.read(room, sent["second"], thread_id="main")
            wait_for(lambda: "seen" in states(), "Ann's reading")
            assert states() == ["seen", unseen, "seen", unseen]
            assert service.job("first")["confirmed_by"] == "matrix"

            bot.call("PUT", f"/v3/rooms/{room}/redact/{sent['third']}/1", {"reason": TEXT})
            ann.read(room, sent["in-thread"], thread_id=sent["first"])
            wait_for(lambda: states() == ["seen", "seen", "seen", "retry"], "the deletion")
        assert service.status()["rejected"] == 0
        assert TEXT not in str(service.sql("FROM events")) + service.log()
