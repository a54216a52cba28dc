"""Real LangGraph graphs: a run is a job, and an interrupt is a question."""

import asyncio
import operator
import sqlite3
import uuid
from typing import Annotated, TypedDict

import lasthop
import pytest
from harness import client
from harness.client import row, verdict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from lasthop.integrations import langgraph, slack
from slack_sdk import WebClient


class State(TypedDict):
    said: Annotated[list, operator.add]


@pytest.fixture(scope="module", autouse=True)
def instrumented():
    langgraph.instrument()
    slack.instrument()


@pytest.fixture(scope="module")
def post():
    with client.slack() as server:
        web = WebClient(base_url=server.url)
        yield lambda text: web.chat_postMessage(channel="C1", thread_ts="1700.1", text=str(text))


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def config():
    return {"configurable": {"thread_id": "t"}}


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda graph, *args: graph.invoke(*args)
    return lambda graph, *args: asyncio.run(graph.ainvoke(*args))


def graph(name, *nodes, parallel=False, **options):
    builder, previous = StateGraph(State), START
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node).add_edge(previous, f"n{number}")
        previous = START if parallel else f"n{number}"
    return builder.compile(name=name, **options)


def work(state):
    return {"said": ["worked"]}


def ask(*questions):
    return lambda state: {"said": [interrupt(question) for question in questions]}


def thread():
    return lasthop.address("slack", "C1/1700.1")


def verdicts(service, name):
    """The run's, then its questions' in the order that they were asked."""
    lasthop.flush(90)
    [job] = service.sql(f"SELECT id FROM jobs WHERE job_name = '{name}'")
    asked = f"SELECT id FROM jobs WHERE parent_id = '{job['id']}' ORDER BY started_at"
    return [verdict(service, it["id"]) for it in (job, *service.sql(asked))]


def test_a_run_with_no_address_owes_nothing(connected, name, invoke, post):
    assert invoke(graph(name, work), {"said": []}) == {"said": ["worked"]}
    invoke(graph(f"{name}-sends", lambda state: post("hello") and None), {"said": []})
    assert verdicts(connected, name) == verdicts(connected, f"{name}-sends") == ["exempt"]


@pytest.mark.quick
def test_a_run_with_an_address_is_delivered_by_a_node_or_by_its_caller(
    connected, name, invoke, post
):
    with thread():
        invoke(graph(f"{name}-node", work, lambda state: post(state) and None), {"said": []})
    with thread():
        post(invoke(graph(f"{name}-caller", work), {"said": []}))
    with thread():
        invoke(graph(f"{name}-lost", work), {"said": []})
    found = [verdicts(connected, f"{name}-{it}") for it in ("node", "caller", "lost")]
    assert found == [["delivered"], ["delivered"], ["not_attempted"]]


def test_a_run_in_a_job_sends_for_that_job(connected, name, invoke, post):
    with thread(), lasthop.job("reply") as job:
        invoke(graph(name, lambda state: post(state) and None), {"said": []})
    assert [verdict(connected, job.id), *verdicts(connected, name)] == ["delivered", "exempt"]


def test_a_failure_is_raised_and_a_resume_is_a_new_try(connected, name, config, invoke, post):
    errors = [KeyError()]

    def flaky(state):
        if errors:
            raise errors.pop()

    flow = graph(name, work, flaky, checkpointer=InMemorySaver())
    with thread() as address, pytest.raises(KeyError):
        invoke(flow, {"said": []}, config)
    assert row(connected, address.job.id)["outcome"] == "failed"
    with thread():
        post(invoke(flow, None, config))
    assert verdicts(connected, name) == ["delivered"]
    assert row(connected, address.job.id)["outcome"] == "complete"


@pytest.mark.parametrize("nested", [False, True])
def test_each_interrupt_is_a_question_that_a_resume_answers(
    connected, name, config, invoke, post, nested
):
    asking = ask("Which region?", "Sure?")
    flow = graph(
        name, work, graph(name, asking) if nested else asking, checkpointer=InMemorySaver()
    )
    with thread():
        post(invoke(flow, {"said": []}, config)["__interrupt__"])
    assert verdicts(connected, name) == ["running", "running"]
    assert "Which region?" in [it["summary"] for it in connected.query("waiting")]
    invoke(flow, None, config)
    assert verdicts(connected, name) == ["running", "running"]
    invoke(flow, Command(resume="eu"), config)
    assert verdicts(connected, name) == ["running", "seen", "running"]
    with thread():
        result = invoke(flow, Command(resume="yes"), config)
        assert result["said"][-2:] == ["eu", "yes"]
        assert verdicts(connected, name) == ["running", "seen", "seen"]
        post(result)
    assert verdicts(connected, name) == ["delivered", "seen", "seen"]


def test_a_question_that_a_node_posts_is_not_the_result(connected, name, config, invoke, post):
    flow = graph(name, lambda _: post("Which?") and None, ask("?"), checkpointer=InMemorySaver())
    with thread():
        invoke(flow, {"said": []}, config)
        invoke(flow, Command(resume="this"), config)
    assert verdicts(connected, name) == ["unknown", "seen"]


@pytest.mark.parametrize("answers, expected", [(False, "unknown"), (True, "delivered")])
def test_a_question_that_a_resumed_node_posts_again_is_not_the_result(
    connected, name, config, invoke, post, answers, expected
):
    def node(state):
        post(f"Which region is {name} in?")
        region = interrupt("?")
        if answers:
            post(region)

    flow = graph(name, node, checkpointer=InMemorySaver())
    for input in {"said": []}, Command(resume="eu"):
        with thread():
            invoke(flow, input, config)
    assert verdicts(connected, name) == [expected, "seen"]


def test_two_graphs_in_one_block_are_one_job(connected, name, invoke, post):
    with thread():
        invoke(graph(name, work), {"said": []})
        post(invoke(graph(name, work), {"said": []}))
    assert verdicts(connected, name) == ["delivered"]


def test_a_stream_that_is_read_outside_its_block_is_still_owed(connected, name):
    with thread() as address:
        chunks = graph(name, work).stream({"said": []})
    with thread() as unread:
        graph("unread", work).stream({"said": []})
    assert verdict(connected, address.job.id) == "running"
    list(chunks)
    assert verdicts(connected, name) == [verdict(connected, unread.job.id)] == ["not_attempted"]


def test_a_job_may_do_without_a_graph_that_fails(connected, name, post):
    with lasthop.job("reply", origin_surface="slack", origin_thread="C1/1700.1") as job:
        with pytest.raises(KeyError):
            graph(name, lambda state: state["missing"]).invoke({"said": []})
        post("the answer")
    assert (verdict(connected, job.id), row(connected, job.id)["outcome"]) == (
        "delivered",
        "complete",
    )


def test_a_resume_answers_only_the_interrupts_that_it_names(connected, name, config, invoke):
    flow = graph(name, ask("a"), ask(("b", 2)), parallel=True, checkpointer=InMemorySaver())
    first, second = invoke(flow, {"said": []}, config)["__interrupt__"]
    invoke(flow, Command(resume={first.id: 1}), config)
    assert sorted(verdicts(connected, name)) == ["running", "running", "seen"]
    invoke(flow, Command(resume={second.id: 2}), config)
    assert verdicts(connected, name) == ["exempt", "seen", "seen"]
    [job] = connected.sql(f"SELECT id FROM jobs WHERE job_name = '{name}'")
    answers = f"FROM events WHERE type = 'job_finished' AND job_id LIKE '{job['id']}/%'"
    assert connected.sql(f"SELECT count(*) AS n {answers}") == [{"n": 2}]


def test_a_breakpoint_is_a_question_even_if_the_state_is_edited(connected, name, config, invoke):
    flow = graph(name, work, work, interrupt_before=["n1"], checkpointer=InMemorySaver())
    invoke(flow, {"said": []}, config)
    assert verdicts(connected, name) == ["running", "running"]
    flow.update_state(config, {"said": ["edited"]})
    invoke(flow, None, config)
    assert verdicts(connected, name) == ["exempt", "seen"]


def test_a_stream_that_is_left_early(connected, name, config, post):
    flow = graph(name, ask("?"), checkpointer=InMemorySaver())
    with thread():
        for chunk in flow.stream({"said": []}, config):
            assert "__interrupt__" in chunk
            break
    assert verdicts(connected, name) == ["running", "running"]
    with thread() as address:
        next(graph("left", lambda state: post(state) and None, work).stream({"said": []}))
    assert verdict(connected, address.job.id) == "delivered"
    assert row(connected, address.job.id)["outcome"] == "complete"


def test_each_turn_of_one_conversation_is_a_job(connected, name, config):
    @entrypoint(checkpointer=InMemorySaver())
    def turn(text):
        return lasthop.current().id

    assert turn.invoke("one", config) != turn.invoke("two", config)


def test_another_process_resumes_the_same_job(connected, name, config, tmp_path):
    saver = SqliteSaver(sqlite3.connect(tmp_path / "saved", check_same_thread=False))
    with thread():
        graph(name, ask("?"), checkpointer=saver).invoke({"said": []}, config)
    script = f"""from test_langgraph import *
langgraph.instrument()
with SqliteSaver.from_conn_string({str(tmp_path / "saved")!r}) as saver:
    graph({name!r}, ask("?"), checkpointer=saver).invoke(Command(resume=1), {config!r})
lasthop.flush(90)
"""
    client.python(script, {"LASTHOP_URL": connected.url})
    assert verdicts(connected, name) == ["not_attempted", "seen"]


def test_a_question_that_nobody_answers_is_abandoned(connected, name, config):
    langgraph.instrument(answer_within=0)
    try:
        graph(name, ask("?"), checkpointer=InMemorySaver()).invoke({"said": []}, config)
    finally:
        langgraph.instrument()
    assert verdicts(connected, name) == ["abandoned", "abandoned"]


def test_the_interrupt_of_a_graph_that_a_node_runs_apart_is_not_the_runs(connected, name, config):
    other = graph(name, ask("?"), checkpointer=InMemorySaver())
    graph(name, lambda _: other.invoke({"said": []}, config) and None).invoke({"said": []})
    assert verdicts(connected, name) == ["exempt"]
