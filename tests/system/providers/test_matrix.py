"""Lasthop as an application service of a real Synapse, registered as the manual says."""

from harness import hooks, synapse
from harness.hooks import SECRETS, checked_outcome, outcome
from harness.lasthop import Service, ago, wait_for
from harness.manual import example
from harness.records import post

TEXT = "the-words-of-a-message"


def test_a_member_who_reads_the_room_sees_what_was_owed_to_them(tmp_path):
    shown = example("matrix-registration")
    options = ["--data", tmp_path / "data", "--config", hooks.settings(tmp_path)]
    with Service("serve", *options, env=SECRETS) as service:
        registration = shown.replace("https://lasthop.example.com", service.url)
        with synapse.running(tmp_path, registration.replace("HS_TOKEN", SECRETS["MATRIX"])) as url:
            synapse.User(url, "", "AS_TOKEN").call("POST", "/v1/appservice/lasthop/ping", {})
            bot, ann, bob = (synapse.register(url, name) for name in ["bot", "ann", "bob"])
            asked = {"preset": "public_chat", "power_level_content_override": {"redact": 0}}
            room = bot.call("POST", "/v3/createRoom", asked)["room_id"]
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
            service.kill()
            service.start()
            ann.read(room, sent["second"], thread_id="main")
            wait_for(lambda: "seen" in states(), "Ann's reading")
            assert states() == ["seen", unseen, "seen", unseen]
            assert service.job("first")["confirmed_by"] == "matrix"

            def redact(member, job_id):
                member.call("PUT", f"/v3/rooms/{room}/redact/{sent[job_id]}/1", {"reason": TEXT})

            redact(bot, "third")
            ann.read(room, sent["in-thread"], thread_id=sent["first"])
            wait_for(lambda: states() == ["seen", "seen", "seen", "escalate"], "the deletion")

            sent["tidied"] = answer("tidied")
            redact(ann, "tidied")
            wait_for(lambda: states()[-1] != unseen, "Ann's own deletion")
            service.kill()
            service.start()
            sent["last"] = answer("last")
            ann.read(room, sent["last"], thread_id="main")
            wait_for(lambda: states()[-1] == "seen", "Ann's reading past both")
            deleted = [checked_outcome(service, job_id) for job_id in ["third", "tidied"]]
            assert deleted == ["escalate", "reconcile"]
        assert service.status()["rejected"] == 0
        assert TEXT not in str(service.sql("FROM events")) + service.log()
