"""The command, in real processes, against a scripted provider."""

import io
import os
import re
from datetime import date
from pathlib import Path

import docx
import pytest
from command import results_sent
from scripted import call, calls, error, say

TOOLS = '''
from pathlib import Path
from langchain_core.tools import tool
import pawl

def pay(amount: int) -> str:
    """Pay."""
    print("paying")
    with Path(__file__).with_name("paid.txt").open("a") as file:
        file.write(f"{amount}\\n")
    return f"paid {amount}"

@pawl.read_only
@tool
async def balance() -> str:
    """The balance."""
    return "100"
'''


@pytest.fixture
def paid(workspace):
    (workspace / "tools.py").write_text(TOOLS)
    log = workspace / "paid.txt"
    return lambda: log.read_text().split() if log.exists() else []


def test_only_the_answer_goes_to_stdout(pawl, provider):
    provider.add(calls(("calculate", {"expression": "2^10"}), text="Let me see."), say("It is 1024."))
    done = pawl("run", "what is 2^10?", input="和管道里的字".encode("gbk"))
    assert done.stdout == "It is 1024.\n"
    assert "Let me see." in done.stderr
    assert 'calculate(expression="2^10")' in done.stderr
    system, task = provider.requests[0]["messages"]
    assert date.today().isoformat() in system["content"]
    assert task["content"] == "what is 2^10?\n\n和管道里的字"
    assert results_sent(provider) == ["1024"]


def test_a_pause_outlives_its_process_and_the_thread_goes_on(pawl, provider, workspace, tmp_path_factory):
    provider.add(call("write_file", path="result.txt", content="39483"), say("Written."), say("39483"))
    paused = pawl("run", "write it", "-t", "sums", code=3)
    assert paused.stdout == ""
    assert "+39483" in paused.stderr
    request = re.search(r"pawl approve (\w+)", paused.stderr)[1]
    assert request in pawl("resume", "sums", code=3).stderr
    assert not (workspace / "result.txt").exists()

    assert pawl("approve", request, cwd=tmp_path_factory.mktemp("elsewhere")).stdout == "Written.\n"
    assert (workspace / "result.txt").read_text() == "39483"
    assert "no longer pending" in pawl("approve", request, code=2).stderr

    (thread,) = pawl.json("threads")
    result = pawl.json("run", "-t", thread["thread_id"][:8], "what was it?")
    assert (result["thread_id"], result["status"], result["answer"]) == (thread["thread_id"], "done", "39483")
    assert result["usage"]["input_tokens"] > 0
    roles = [step["role"] for step in pawl.json("show", "sums")["steps"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert re.search(r"3 write_file: Wrote", pawl("show", "sums").stdout)


def test_each_call_of_a_pause_is_decided_by_itself(pawl, provider, paid):
    provider.add(calls(*[("pay", {"amount": amount}) for amount in (1, 2, 3)], ("balance", {})), say("Done."))
    first, second, third = (each["id"] for each in pawl.json("run", "pay", "--tools", "tools.py", code=3)["pending"])
    assert "amount" in pawl("approve", third, "--edit", '{"amount": "many"}', code=2).stderr
    assert "no argument 'amont'; it has amount" in pawl("approve", third, "--edit", '{"amont": 3}', code=2).stderr
    assert "JSON" in pawl("approve", third, "--edit", "{amount", code=2).stderr
    left = pawl.json("approve", third, "--edit", '{"amount": 30}', code=3)["pending"]
    assert ([each["id"] for each in left], paid()) == ([first, second], ["30"])
    pawl("reject", first, "-m", "too small", code=3)
    assert pawl("answer", second, "paid in cash").stdout == "Done.\n"
    rejected, by_hand, edited, balance = results_sent(provider)
    assert ("too small" in rejected, by_hand, "paid 30" in edited, balance) == (True, "paid in cash", True, "100")
    assert paid() == ["30"]


def test_yes_is_for_one_task_and_never_answers_a_question(pawl, provider, paid):
    provider.add(call("pay", amount=1), call("ask_user", question="多少?"), call("pay", amount=2), say("Paid."))
    (question,) = pawl.json("run", "pay", "-t", "t", "--tools", "tools.py", "--yes", code=3)["pending"]
    assert question["kind"] == "question"
    assert "pawl answer" in pawl("approve", question["id"], code=2).stderr
    assert pawl("answer", question["id"], "两块").stdout == "Paid.\n"
    assert (paid(), results_sent(provider)[1]) == (["1", "2"], "两块")
    provider.add(call("pay", amount=3))
    pawl("run", "again", "-t", "t", "--tools", "tools.py", code=3)
    assert paid() == ["1", "2"]


def test_the_step_limit_ends_with_an_answer_and_resume_goes_on(pawl, provider):
    provider.add(*(call("calculate", expression=f"{n}+1") for n in (1, 2)), say("Two done, one left."))
    stopped = pawl.json("run", "add", "--max-steps", "2", code=4)
    assert (stopped["status"], stopped["answer"]) == ("limit", "Two done, one left.")
    provider.add(call("calculate", expression="3+1"), say("All done."))
    assert pawl("resume", stopped["thread_id"]).stdout == "All done.\n"
    assert pawl("resume", stopped["thread_id"]).stdout == "All done.\n"
    assert results_sent(provider) == ["2", "3", "4"]


def test_a_failed_task_is_resumable(pawl, provider):
    provider.add(error(401, "Incorrect API key", code="invalid_api_key"), say("Hello."))
    failed = pawl.json("run", "hi", code=1)
    assert (failed["status"], "key" in failed["error"]) == ("failed", True)
    assert pawl("resume", failed["thread_id"]).stdout == "Hello.\n"


def test_a_piped_chat_keeps_one_thread_and_approves_nothing(pawl, provider, workspace):
    provider.add(say("Hello."), call("write_file", path="a.txt", content="a"))
    chat = pawl(input="hi\nwrite a\ny\n", code=3)
    assert chat.stdout == "Hello.\n"
    assert len(provider.requests[-1]["messages"]) == 4
    assert not (workspace / "a.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["resume", "nobody"], "no thread"),
        (["show", "nobody"], "no thread"),
        (["run", "hi", "-t", "0b1c2d3e-0000-4000-8000-000000000000"], "no thread"),
        (["approve", "0123456789"], "no request"),
        (["run", "  "], "empty"),
        (["run", "hi", "--tools", "absent.py"], "no tools file"),
        (["run", "hi", "--max-steps", "0"], "at least 1"),
        (["run", "hi", "--frobnicate"], "No such option"),
    ],
)
def test_bad_input_names_its_cause_and_creates_nothing(pawl, provider, arguments, cause):
    assert cause in pawl.json(*arguments, code=2)["error"]
    assert pawl.json("threads") == []


def test_commands_that_only_read_do_not_import_langchain(pawl, provider):
    provider.add(say("Hello."))
    thread = pawl.json("run", "hi")["thread_id"]
    for arguments in (["--help"], ["threads"], ["show", thread], ["export", thread]):
        imported = pawl(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "click" in imported
        assert "langchain" not in imported
        assert "langgraph" not in imported


def test_the_data_folder_is_private_and_holds_no_key(pawl, provider):
    home = Path(os.environ["PAWL_HOME"])
    home.chmod(0o755)
    provider.add(say("Hello."))
    pawl("run", "hi", env={"PAWL_API_KEY": "sk-very-secret"})
    assert provider.headers[0]["Authorization"] == "Bearer sk-very-secret"
    for path in [home, *home.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path
        assert path.is_dir() or b"sk-very-secret" not in path.read_bytes()


def test_a_thread_given_for_a_request_names_its_request_and_an_edited_call_shows_its_own_result(pawl, provider):
    provider.add(call("write_file", path="a.txt", content="hi"), say("Done."))
    (request,) = pawl.json("run", "write", "-t", "chore", code=3)["pending"]
    assert f"waits on {request['id']}" in pawl("approve", "chore", code=2).stderr
    assert "s: Wrote 2 bytes to b.txt." in pawl("approve", request["id"], "--edit", '{"path": "b.txt"}').stderr


def test_a_piped_word_file_is_read(pawl, provider):
    document, saved = docx.Document(), io.BytesIO()
    document.add_paragraph("Rent: 900")
    document.save(saved)
    provider.add(say("Done."))
    pawl("run", "Sum up", input=saved.getvalue())
    assert provider.requests[0]["messages"][-1]["content"] == "Sum up\n\nRent: 900"


def test_a_usage_error_points_to_the_right_help(pawl):
    assert "See `pawl undo --help`" in pawl("undo", code=2).stderr
    assert "`pawl run TASK`" in pawl("What is 2+2", code=2).stderr
    assert pawl("kb", code=2).stderr.startswith("Usage: pawl kb")


def test_a_failed_command_is_marked_as_failed(pawl, provider):
    provider.add(call("run_command", command="exit 3"), call("run_command", command="sleep 9", timeout=0.1), say("No."))
    assert pawl("run", "try", "--yes").stderr.count("✗ run_command") == 2


def test_a_typed_mention_names_its_file_and_one_page_is_marked_as_a_part(pawl, provider, workspace):
    (workspace / "long.txt").write_text("line\n" * 20_000)
    provider.add(call("read_file", path="@long.txt"), say("Lines."))
    assert "(in part) line" in pawl("run", "Read @long.txt").stderr
