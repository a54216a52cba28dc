"""A Celery worker that answers in Slack threads. Five of its lines are for Lasthop.

Usage: python agent.py CHANNEL THREAD QUESTION, which does what a handler of Slack's events would.
"""

import os
import sys

import lasthop
from celery import Celery
from lasthop.integrations import celery, slack
from slack_sdk import WebClient

celery.instrument()
slack.instrument()

app = Celery("agent", broker=os.environ.get("BROKER_URL", "redis://127.0.0.1:6379"))
client = WebClient(
    token=os.environ.get("SLACK_BOT_TOKEN"),
    base_url=os.environ.get("SLACK_URL", "http://127.0.0.1:19471/"),
    timeout=int(os.environ.get("SLACK_TIMEOUT", "30")),
)


@app.task(name="answer")
def answer(channel: str, thread: str, question: str) -> None:
    earlier = client.conversations_replies(channel=channel, ts=thread)["messages"]
    # A real agent asks its model here.
    text = f"I read {len(earlier)} messages, and have no answer to: {question}"
    client.chat_postMessage(channel=channel, thread_ts=thread, text=text)


def on_mention(channel: str, thread: str, question: str, event_id: str | None = None) -> str:
    """Slack may send one event twice. Its id as the task's makes both tasks one job."""
    with lasthop.address("slack", f"{channel}/{thread}"):
        return answer.apply_async((channel, thread, question), task_id=event_id).id


if __name__ == "__main__":
    print(on_mention(*sys.argv[1:]))
