"""Sends lost results to Slack. Any number of copies may run at once, and nobody gets a double.

Usage: python recover.py RESULTS, the directory in which a job's `result_ref` names its text.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path

import lasthop
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

LASTHOP = os.environ.get("LASTHOP_URL", "http://127.0.0.1:19470")
# After any other error the message may have been posted.
CERTAIN_REFUSALS = {"ratelimited": False, "channel_not_found": True, "is_archived": True}

slack = WebClient(
    token=os.environ.get("SLACK_BOT_TOKEN"),
    base_url=os.environ.get("SLACK_URL", "http://127.0.0.1:19471/"),
    # The client's own retry after a dropped connection could be the double.
    retry_handlers=[],
)


def orphans() -> list[dict[str, str]]:
    token = os.environ.get("LASTHOP_READ_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(f"{LASTHOP}/v1/queries/orphans?surface=slack", None, headers)
    with urllib.request.urlopen(request, timeout=60) as answer:
        return list(json.load(answer))


def recover(job_id: str, text: str) -> str:
    claim = lasthop.claim(job_id)
    if not claim:
        return str(claim.error)
    channel, _, thread = str(claim.thread).partition("/")
    try:
        posted = slack.chat_postMessage(channel=channel, thread_ts=thread or None, text=text)
    except (SlackApiError, OSError) as error:
        code = error.response.get("error") if isinstance(error, SlackApiError) else None
        if code in CERTAIN_REFUSALS:
            claim.failed(permanent=CERTAIN_REFUSALS[code], summary=code)
        return code or "no answer, so it may have arrived"
    if posted["message"].get("thread_ts", "") != thread:
        return "it landed outside its thread"
    claim.delivered(message_id=posted["ts"])
    return "sent"


def main(results: Path) -> None:
    texts = {file.name: file for file in results.iterdir()}
    for job in orphans():
        has_result = job["outcome"] in ("complete", None) and job["result_ref"] in texts
        # A claim never expires, so all else is made ready before it.
        if has_result and job["thread"]:
            print(job["job_id"], recover(job["job_id"], texts[job["result_ref"]].read_text()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
