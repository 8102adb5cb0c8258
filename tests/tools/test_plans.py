import threading

import pytest
from command import results_sent
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from scripted import call, say

import pawl
from pawl.checkpoints.records import whole_result
from pawl.tools.plan import parse_plan, with_types
from pawl.tools.traits import NothingDone

THREAD = {"configurable": {"thread_id": "t"}}
TASK = {"messages": [("user", "go")]}


def step(name, tool, *after, **args):
    return {"id": name, "tool": tool, "args": args, "after": list(after)}


def plan(*steps):
    return call("plan", steps=list(steps))


def agent_with(provider, *tools, **options):
    return pawl.create_agent(pawl.ChatModel(model="m", base_url=provider.url), [pawl.plan, *tools], **options)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_step_starts_when_its_own_inputs_are_ready(provider, is_async):
    third_ran = threading.Event()

    def slow() -> str:
        """Ends only after a step of the next wave has run."""
        return "overtaken" if third_ran.wait(30) else "the wave waited"

    def double(number: int) -> int:
        """Double."""
        if number == 4:
            third_ran.set()
        return 2 * number

    steps = [step("slow", "slow"), step("a", "double", number=1), step("b", "double", number="{{a}}")]
    provider.add(plan(*steps, step("c", "double", number="{{b}}")), say("Done."))
    agent = agent_with(provider, slow, double)
    await agent.ainvoke(TASK) if is_async else agent.invoke(TASK)
    assert results_sent(provider)[0].splitlines() == [
        "[slow] slow: done: overtaken",
        "[a] double: done: 2",
        "[b] double: done: 4",
        "[c] double: done: 8",
    ]


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        ([step("a", "calculate", "b"), step("b", "calculate", expression="{{a}}")], "cycle"),
        ([step("a", "calculate", "nobody")], "unknown step"),
        ([step("a", "calculate", expression="{{nobody}}")], "unknown step"),
        ([step("first", "calculate")], "Two steps"),
        ([step("a", "plan")], "cannot use"),
    ],
)
def test_a_faulty_plan_runs_nothing(provider, workspace, faulty, cause):
    provider.add(plan(step("first", "write_file", path="a.txt", content="a"), *faulty), say("Oh."))
    pawl.Agent(yes=True).run("go")
    assert cause in results_sent(provider)[0]
    assert not (workspace / "a.txt").exists()


def test_a_failed_step_skips_only_what_needs_it(provider, workspace):
    steps = [step("bad", "calculate", expression="1/0"), step("next", "calculate", expression="{{bad}}+1")]
    provider.add(plan(*steps, step("last", "calculate", "next"), step("ok", "calculate", expression="2+2")), say("Oh."))
    events = []
    pawl.Agent().run("go", on_event=events.append)
    checklist = [event for event in events if event["type"] == "plan"][-1]["steps"]
    assert [each["status"] for each in checklist] == ["failed", "skipped", "skipped", "done"]


def test_steps_are_approved_on_their_final_arguments_and_never_redone(pawl, provider, workspace):
    (workspace / "tools.py").write_text(
        "import os, pathlib, pawl\n"
        "@pawl.read_only\n"
        "def long() -> str:\n"
        "    open('ran', 'a').write('long ')\n"
        "    return 'x' * 5000\n"
        "def crash() -> str:\n"
        "    open('ran', 'a').write('crash ')\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    steps = [step("a", "long"), step("b", "write_file", path="out.txt", content="{{a}}!"), step("c", "crash", "b")]
    provider.add(plan(*steps, step("d", "calculate", "c", expression="1")), say("Done."))
    (write,) = pawl.json("run", "go", "-t", "t", "--tools", "tools.py", "--allow", "crash", code=3)["pending"]
    assert write["args"]["content"] == "x" * 5000 + "!"
    pawl("approve", write["id"], code=-9)
    (uncertain,) = pawl.json("resume", "t", code=3)["pending"]
    assert (uncertain["kind"], uncertain["tool"]) == ("uncertain", "crash")
    assert "Plan: [✓] a [✓] b [?] c [-] d" in pawl("reject", uncertain["id"]).stderr
    assert (workspace / "ran").read_text() == "long crash "
    assert len(results_sent(provider)[0]) < 2500


def test_a_new_message_reports_how_far_the_plan_came(provider, workspace):
    steps = [step("a", "calculate", expression="6*7"), step("b", "write_file", path="a.txt", content="{{a}}")]
    provider.add(plan(*steps), say("Fine."))
    agent = pawl.Agent()
    agent.run("never mind", agent.run("go").thread_id)
    assert results_sent(provider) == ["[a] calculate: done: 42\n[b] write_file: not run."]


def test_an_edited_step_passes_on_its_plain_result(provider):
    def echo(text: str) -> str:
        """Echo."""
        return text

    def shout(text: str) -> str:
        """Shout."""
        return text.upper()

    provider.add(plan(step("a", "echo", text="one"), step("b", "shout", text="{{a}}")), say("Done."))
    agent = agent_with(provider, echo, shout, checkpointer=InMemorySaver(), interrupt_on={"echo": True})
    assert agent.invoke(TASK, THREAD)["__interrupt__"][0].value["action_requests"][0]["name"] == "echo"
    edit = {"type": "edit", "edited_action": {"name": "echo", "args": {"text": "two"}}}
    agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert "the user changed it" in results_sent(provider)[0]
    assert results_sent(provider)[0].endswith("[b] shout: done: TWO")


def test_a_step_never_gets_the_answer_to_another(provider):
    paid = []

    def pay(to: str) -> str:
        """Asks by itself."""
        if interrupt(to) == "yes":
            paid.append(to)
        return "ended"

    provider.add(plan(step("a", "pay", to="Ann"), step("b", "pay", "a", to="Bob")), say("Oh."))
    agent = agent_with(provider, pay, checkpointer=InMemorySaver())
    state = agent.invoke(TASK, THREAD)
    while pauses := state.get("__interrupt__"):
        state = agent.invoke(Command(resume="yes" if pauses[0].value == "Ann" else "no"), THREAD)
    assert "Bob" not in paid
    assert "outside a plan" in results_sent(provider)[0]


def test_a_plan_that_a_person_corrected_goes_on_after_a_pause(provider):
    def echo(text: str) -> str:
        """Echo."""
        return text

    provider.add(plan(step("a", "echo", "nobody", text="one")), say("Done."))
    agent = agent_with(provider, echo, checkpointer=InMemorySaver(), interrupt_on={"plan": True, "echo": True})
    agent.invoke(TASK, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "plan", "args": {"steps": [step("a", "echo", text="two")]}}}
    for decision in (edit, {"type": "approve"}):
        agent.invoke(Command(resume={"decisions": [decision]}), THREAD)
    assert results_sent(provider) == ["[a] echo: done: two"]


def test_a_result_that_a_fork_keeps_is_passed_on_whole(provider, workspace):
    def long() -> str:
        """Has an effect."""
        return "x" * 5000

    provider.add(plan(step("a", "long"), step("b", "write_file", path="out.txt", content="{{a}}")))
    agent = pawl.Agent(tools=[long])
    agent.approve(agent.run("go", "t").pending[0].id)
    (ran_before,) = agent.resume(agent.fork("t")).pending
    (write,) = agent.reject(ran_before.id).pending
    assert write.args["content"] == "x" * 5000


ids = st.sampled_from(["a", "b", "c", "", 1, None, ["a"]])
anything = st.recursive(
    ids | st.just("{{a}}"), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)
entries = st.fixed_dictionaries(
    {"id": ids, "tool": st.just("t") | anything}, optional={"args": anything, "after": anything}
)


@given(st.lists(entries | anything, max_size=4))
def test_whatever_is_accepted_can_be_run_to_its_end(listed):
    try:
        steps = parse_plan({"steps": listed}, ["t"])
    except NothingDone:
        return
    done = set()
    for _ in steps:
        done |= {each.id for each in steps if set(each.needs) <= done}
    assert len(done) == len(listed)


def test_a_result_stays_text_where_the_schema_takes_anything():
    properties = {"anything": True, "count": {"type": "integer"}}
    typed = with_types(dict.fromkeys(properties, "1"), dict.fromkeys(properties, "{{a}}"), properties)
    assert typed == {"anything": "1", "count": 1}


def run_plan(provider, *steps):
    provider.add(plan(*steps), say("Done."))
    with pawl.Agent(yes=True) as agent:
        assert agent.run("go").status == "done"
    return results_sent(provider)[0]


@pytest.mark.parametrize("first", [{"command": "cp data nowhere/data"}, {"command": "sleep 30", "timeout": 0.1}])
def test_a_command_that_fails_stops_what_follows_it(provider, workspace, first):
    (workspace / "data").write_text("only copy")
    told = run_plan(provider, step("a", "run_command", **first), step("b", "run_command", "a", command="rm data"))
    assert ("[a] run_command: failed" in told, (workspace / "data").exists()) == (True, True)


LONG = "".join(f"{number},customer {number}\r\n" for number in range(100_000))


@pytest.mark.parametrize(
    ("source", "value"),
    [
        (step("v", "run_command", command="echo warning >&2; echo '{}'"), "{}"),
        (step("v", "run_command", command="cat long.csv"), LONG),
        (step("v", "run_command", command="true"), ""),
        (step("v", "read_file", path="long.csv"), LONG),
        (step("v", "read_file", path="empty"), ""),
    ],
    ids=["one line", "long output", "no output", "long file", "empty file"],
)
def test_a_reference_is_the_whole_plain_value(provider, workspace, source, value):
    (workspace / "long.csv").write_bytes(LONG.encode())
    (workspace / "empty").touch()
    run_plan(provider, source, step("w", "write_file", path="out", content="<{{v}}>"))
    assert (workspace / "out").read_bytes() == f"<{value}>".encode()


@pytest.mark.parametrize("command", ["printf '\\377'", "head -c 11000000 /dev/zero", "cat key"])
def test_a_step_fails_if_there_is_no_whole_value(provider, workspace, monkeypatch, command):
    monkeypatch.setenv("SHOP_API_KEY", key := "k8Jq2mXv9RtL4wZp")
    (workspace / "key").write_text(key)
    told = run_plan(
        provider, step("v", "run_command", command=command), step("w", "write_file", path="out", content="{{v}}")
    )
    assert ("{{v}} has no whole value" in told, (workspace / "out").exists()) == (True, False)


def test_a_fork_keeps_the_cut_results_that_a_cut_report_names(provider, workspace):
    def text(mark: str) -> str:
        """A long text."""
        return mark * 5000

    provider.add(plan(*(step(mark, "text", mark=mark) for mark in "abcdefghijklmnopqrst")), say("Done."))
    with pawl.Agent(tools=[text], yes=True) as agent:
        source = agent.run("go").thread_id
        fork = agent.fork(source)
        assert agent.threads.records(fork, whole_result("")) == agent.threads.records(source, whole_result(""))
        assert len(agent.threads.records(fork, whole_result(""))) == 21
