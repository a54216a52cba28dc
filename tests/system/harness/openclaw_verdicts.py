"""What Lasthop must say of the scenes in openclaw_gateway.py, whether live or replayed."""

from collections import defaultdict

from harness.lasthop import ROOT, Service

PLUGIN = ROOT / "clients/openclaw"
RECORDING = PLUGIN / "test/hooks.jsonl"

# Schedules that OpenClaw sets for itself, which run when they please.
BUILT_IN = {"heartbeat-main", "skill-collection-review-main"}
ANSWERED = "chat complete delivered_not_seen"
HEARD = "subagent complete seen"
RELAYED = "subagent-reply complete delivered_not_seen"
# By chat, or by the name of a schedule. Model-labelled.
VERDICTS = {
    "11": [ANSWERED],
    "-12:topic:7": [ANSWERED],
    "13": ["chat complete unknown"],
    "14": ["chat complete unknown"],
    "15": ["chat failed delivered_not_seen"],
    "-16": ["chat no_op exempt"],
    "-17:topic:3": [ANSWERED],
    "18": [ANSWERED],
    "19": [ANSWERED],
    "20": [ANSWERED, "chat-part complete unknown"],
    "21": ["chat no_op exempt"],
    "22": ["chat failed delivered_not_seen"],
    "31": [ANSWERED, HEARD, RELAYED],
    "-32": [ANSWERED, HEARD, RELAYED],
    "33": [ANSWERED, HEARD, HEARD],
    "-34": [ANSWERED, HEARD, HEARD],
    "35": [ANSWERED, "subagent failed seen", RELAYED],
    "36": [ANSWERED, "subagent complete exempt"],
    "-37": [ANSWERED, HEARD, "subagent-reply failed unknown"],
    "38": [ANSWERED, HEARD, "subagent-reply complete unknown"],
    "39": [ANSWERED, HEARD],
    "40": ["chat running", "subagent complete not_attempted"],
    "sent": ["cron complete delivered_not_seen"],
    "silent": ["cron no_op exempt"],
    "private": ["cron complete exempt"],
    "nowhere": ["cron complete send_failed"],
    "broken": ["cron failed unknown"],
    "refused": ["cron complete unknown"],
}


def verdicts(service: Service) -> dict[str, list[str]]:
    """In the form of VERDICTS, with any findings. A subagent goes under its parent's chat."""
    jobs = {job["id"]: job for job in service.sql("FROM jobs")}
    found = defaultdict(list)
    for job in jobs.values():
        root = job
        while root["parent_id"]:
            root = jobs[root["parent_id"]]
        schedule = (job["labels"] or {}).get("name")
        verdict = job["reason"] if job["state"] == "never_delivered" else job["state"]
        if schedule in BUILT_IN and verdict == "exempt":
            continue
        words = ["cron" if schedule else job["job_name"], job["outcome"], verdict, *job["findings"]]
        found[schedule or root["thread"]].append(" ".join(filter(None, words)))
    return {place: sorted(lines, key=str.split) for place, lines in found.items()}
