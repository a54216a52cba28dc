"""What Lasthop must say of the scenes in real_gateway.py, whether live or replayed."""

from collections import defaultdict

from harness.lasthop import ROOT, Service

PLUGIN = ROOT / "clients/openclaw"
RECORDING = PLUGIN / "test/hooks.jsonl"

# Schedules that OpenClaw sets for itself, which run when they please.
BUILT_IN = {"heartbeat-main", "skill-collection-review-main"}
ANSWERED = "chat complete delivered_not_seen"
HEARD = "subagent complete seen"
MISROUTED = "chat complete misrouted"
RELAYED = "subagent-reply complete delivered_not_seen"
# On Slack: the thread that a request is in, another thread, and the request itself.
THREAD, OTHER, REQUEST = "1700000000.000100", "1700000000.000200", "1790000000.000001"
# By thread, or by the name of a schedule. Model-labelled.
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
    "D00000061": [ANSWERED],
    "C00000062": [ANSWERED],
    f"C00000063/{THREAD}": [ANSWERED],
    f"C00000064/{REQUEST}": [ANSWERED],
    "C00000065": [ANSWERED],
    f"C00000066/{THREAD}": [ANSWERED],
    f"C00000067/{THREAD}": [ANSWERED],
    f"C00000068/{THREAD}": [ANSWERED],
    f"C00000069/{THREAD}": [MISROUTED],
    f"C00000070/{THREAD}": [MISROUTED],
    f"C00000071/{THREAD}": [MISROUTED],
    f"C00000072/{OTHER}": [MISROUTED],
    f"C00000073/{THREAD}": ["chat complete unknown"],
    f"C00000074/{THREAD}": ["chat complete unknown"],
    f"C00000075/{THREAD}": ["chat failed delivered_not_seen"],
    f"D00000076/{THREAD}": [ANSWERED],
    f"D00000076/{OTHER}": [ANSWERED],
    "D00000076": [ANSWERED],
    f"D00000077/{THREAD}": [ANSWERED, HEARD, RELAYED],
    "100000000000000081": [ANSWERED],
    "200000000000000082": [ANSWERED],
    "300000000000000083": [ANSWERED],
    "200000000000000084": [ANSWERED],
    "200000000000000085": [MISROUTED],
    "200000000000000086": ["chat complete unknown"],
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
