"""What a new user meets when the set-up is wrong, through the command."""

import pytest
from scripted import Provider, Stream, call, delta, error, say


def test_doctor_names_each_source_and_makes_a_real_call(pawl, provider, workspace):
    (workspace / "pawl.toml").write_text("max_steps = 3")
    provider.add(call("calculate", expression="47 * 89"), say("4183"))
    shown = pawl("doctor", "--model", "other", env={"PAWL_API_KEY": "sk-very-secret"}).stdout
    for line in ('model = "other"  (option)', f'"{provider.url}"  (environment)', "max_steps = 25  (default)"):
        assert line in shown
    assert "pawl trust" in shown
    assert "got 4183" in shown
    assert "sk-very-secret" not in shown


def test_doctor_names_what_it_could_not_read(pawl, provider, workspace):
    (workspace / ".env").write_text('PAWL_MAX_STEPS="3')
    provider.add(call("calculate", expression="47 * 89"), say("4183"))
    assert "Cannot read PAWL_MAX_STEPS" in pawl("doctor").stderr


def test_doctor_fails_when_the_model_calls_no_tool(pawl, provider):
    provider.add(say("4183"))
    assert "tool support" in pawl.json("doctor", code=1)["error"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(404, "The model `scripted` does not exist", code="model_not_found"), "model"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "balance"),
        (error(400, "scripted does not support tools"), "tool"),
    ],
)
def test_a_final_failure_is_one_line_and_is_not_retried(pawl, provider, reply, cause):
    provider.add(reply)
    problem, way_on = pawl("run", "hi", code=1).stderr.splitlines()
    assert cause in problem
    assert way_on.startswith("To go on: pawl resume")
    assert len(provider.requests) == 1


def test_a_wrong_address_can_be_put_right_on_resume(pawl, provider):
    failed = pawl.json("run", "hi", "--base-url", provider.url.removesuffix("/v1"), code=1)
    assert "/v1" in failed["error"]
    provider.add(say("Hello."))
    assert pawl("resume", failed["thread_id"], "--base-url", provider.url).stdout == "Hello.\n"


def test_a_retry_is_seen_and_the_dropped_text_is_not_the_answer(pawl, provider):
    provider.add(Stream([delta(content="half a")], end="drop"), say("Whole."))
    done = pawl("run", "hi")
    assert (done.stdout, "Trying again" in done.stderr) == ("Whole.\n", True)


def test_the_fallback_answers_and_a_thread_can_change_provider(pawl, provider):
    provider.add(error(404, "no such model", code="model_not_found"), say("From the spare.", reasoning_content="hm"))
    assert pawl("run", "hi", "-t", "t", env={"PAWL_FALLBACK_MODEL": "spare"}).stdout == "From the spare.\n"
    assert provider.requests[-1]["model"] == "spare"
    with Provider(say("From another.")) as other:
        assert pawl("run", "again", "-t", "t", "--base-url", other.url).stdout == "From another.\n"
        assert other.requests[0]["messages"][2] == {"role": "assistant", "content": "From the spare."}


def test_doctor_lists_the_tools_and_fails_on_an_mcp_server_that_cannot_start(pawl, provider, workspace):
    provider.add(call("calculate", expression="47 * 89"), say("4183"))
    found = pawl.json("doctor")
    assert ("write_file" in found["tools"], found["sandbox"]) == (True, "sandboxed")
    (workspace / ".mcp.json").write_text('{"mcpServers": {"notes": {"command": "false"}}}')
    pawl("trust")
    assert "'notes' gives no tools" in pawl.json("doctor", code=1)["error"]


@pytest.mark.parametrize(
    ("rule", "meant"),
    [("run-command(rm *)", "run_command(rm *)"), ("Run-Command", "run_command"), ("write", "write_file")],
)
def test_a_ban_that_nearly_names_a_tool_is_refused(pawl, rule, meant):
    assert f"rite {meant}" in pawl("run", "hi", env={"PAWL_FORBID": rule}, code=2).stderr


@pytest.mark.parametrize("rule", ["edit_profile", "set_weather", "pay", "github__delete_file"])
def test_a_ban_on_a_tool_of_other_tasks_is_let_be(pawl, provider, rule):
    provider.add(say("Hello."))
    assert pawl("run", "hi", env={"PAWL_FORBID": rule}).stdout == "Hello.\n"


def test_a_variable_that_is_run_together_is_refused(pawl):
    assert "Did you mean read_only?" in pawl("run", "hi", env={"PAWL_READONLY": "1"}, code=2).stderr
