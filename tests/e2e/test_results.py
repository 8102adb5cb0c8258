"""What becomes of a result in the whole product: it is masked, cut and kept once."""

import re
import sqlite3
from contextlib import closing

import pytest
from command import results_sent
from hostile import command, edit, plan, read, search, write
from scripted import call, say

import pawl
from pawl.common.errors import UsageError

pytest_plugins = ["hostile"]

LOG = "".join(f"line {number} of the build\n" for number in range(1000)) + "error: it broke"
BUILD = "build", {}
KEY = "k7Qm2xV9pL4tR8wZ3nB6"
PERSONAL = ["li@example.com", "13812345678", "4111111111111111", "11010519491231002X"]
CHINESE = "邮箱{}电话{}卡号{}身份证{}。".format(*PERSONAL)


@pawl.read_only
def build() -> str:
    """Build."""
    return LOG


def rereading(**arguments):
    """Calls `read_result` with the id in the note of the cut result."""
    return lambda body: call("read_result", id=re.search(r'id="(\w+)"', str(body["messages"]))[1], **arguments)


@pytest.mark.parametrize(("options", "limit"), [({}, 2000), ({"result_chars": 500}, 500)])
def test_a_long_result_keeps_its_head_and_tail(scene, options, limit):
    scene.run(BUILD, tools=[build], **options)
    [cut] = results_sent(scene.provider)
    assert limit * 0.8 < len(cut) <= limit and "read_result" in cut
    assert cut.startswith("line 0 ") and cut.endswith("error: it broke")


def test_the_whole_is_kept_once(scene):
    scene.run(BUILD, read("a.txt"), BUILD, tools=[build])
    with closing(sqlite3.connect(scene.home / "threads.db")) as database:
        assert "".join(database.iterdump()).count(b"line 500 of".hex().upper()) == 1


def test_pages_fit_the_window_and_add_up_to_the_whole(scene):
    def next_page(body):
        more = re.search(r"offset=(\d+)]$", body["messages"][-1]["content"])
        return rereading(offset=int(more[1]))(body)

    scene.run(BUILD, rereading(), next_page, next_page, tools=[build], context_tokens=32_000)
    pages = results_sent(scene.provider)[1:]
    assert max(map(len, pages)) <= 8000
    assert "".join(page.partition("\n[More follows")[0] for page in pages) == LOG


def test_a_result_can_be_searched_also_in_a_fork(scene):
    scene.run(BUILD, tools=[build])
    agent = scene.agent(build)
    for thread in ("t", agent.fork("t")):
        scene.script(rereading(search="LINE 500 "), say("Found."))
        agent.run("Look.", thread)
        assert results_sent(scene.provider)[-1] == f"{LOG.index('line 500 ')}: line 500 of the build"


@pytest.mark.parametrize(
    ("step", "told"), [(rereading(offset=-1), "offset must"), (call("read_result", id="x"), "no result")]
)
def test_a_bad_rereading_is_explained(scene, step, told):
    scene.run(BUILD, step, tools=[build])
    assert told in results_sent(scene.provider)[-1]


def test_create_agent_cuts_on_request_and_needs_no_checkpointer(provider):
    model = pawl.ChatModel(model="scripted", base_url=provider.url, api_key="k")
    provider.add(call("build"), say("Done."), call("build"), rereading(search="line 500 "), say("Done."))
    pawl.create_agent(model, [build]).invoke({"messages": "Build."})
    assert results_sent(provider) == [LOG]
    pawl.create_agent(model, [build, pawl.result_reader()], result_chars=300).invoke({"messages": "Build."})
    cut, found = results_sent(provider)
    assert len(cut) <= 300 and found.endswith("line 500 of the build")
    assert "line 700 " not in str(provider.requests[-1])


@pytest.fixture
def config(scene, monkeypatch):
    monkeypatch.setenv("PAWL_API_KEY", KEY)
    return scene.write("config.py", f"connect('{KEY}', port=1)\n")


@pytest.mark.parametrize(
    "step",
    [
        read("config.py"),
        read("config.py", offset=12),
        search("connect"),
        search("far", "long.txt"),
        command("cat long.txt long.txt config.py long.txt"),
        plan(read("config.py")),
        ("fail", {}),
    ],
    ids=["read", "read from inside it", "search", "search that cuts it", "cut command", "plan", "error"],
)
def test_a_secret_is_masked_before_it_is_stored_or_sent(scene, config, step):
    def fail() -> str:
        """Fail."""
        raise ValueError(KEY)

    scene.write("long.txt", f"far{' .' * 90} {KEY}{' .' * 2000}\n")
    scene.run(step, tools=[fail], yes=True)
    assert "[masked:sec" in scene.sent() and "[masked:sec" in scene.stored()
    assert KEY[4:14] not in scene.sent() + scene.stored()


def test_search_cannot_guess_a_secret_and_counts_lines_past_one(scene, config):
    body = "\n".join(["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"] * 3)
    scene.write("notes.txt", f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\nlast")
    scene.run(search(KEY[:5]), search("MIIE"), search("last"))
    guess, key, after = results_sent(scene.provider)
    assert "No matches" in guess and "No matches" in key and after == "notes.txt:6: last"


def test_a_diff_hides_the_files_secrets_but_not_the_models_words(scene, config):
    planted = "sk-a1B2c3D4e5F6g7H8i9J0k1L2"
    result = scene.run(edit("config.py", "port=1", f"to='{planted}'"))
    assert planted in result.pending[0].preview and KEY not in scene.stored()
    scene.approve(result)
    assert config.read_text() == f"connect('{KEY}', to='{planted}')\n"


@pytest.mark.parametrize(
    "step",
    [
        write("config.py", "connect('[masked:secret]', port=2)"),
        command("echo '[masked:secret]' > config.py"),
        plan(read("config.py"), write("config.py", "{{a}}")),
    ],
    ids=["write", "command", "plan"],
)
def test_a_mask_is_never_written_back(scene, config, step):
    scene.run(step, yes=True)
    assert KEY in config.read_text() and re.search("placeholder|holds secrets", results_sent(scene.provider)[-1])


def test_personal_data_is_redacted_everywhere(scene):
    for name in ("people.txt", "AGENTS.md"):
        scene.write(name, CHINESE)
    steps = read("people.txt"), read("people.txt", offset=CHINESE.index("3812")), ("ask_user", {"question": "Who?"})
    result = scene.run(*steps, task=CHINESE, pii="redact")
    scene.agent().answer(result.pending[0].id, CHINESE)
    assert results_sent(scene.provider)[0] == "邮箱[masked:email]电话[masked:phone]卡号[masked:card]身份证[masked:id]。"
    seen = scene.sent() + scene.stored()
    assert [each for each in PERSONAL if each[1:] in seen] == []


def test_personal_data_is_blocked(scene):
    with pytest.raises(UsageError, match="personal data"):
        scene.agent(pii="block").run(CHINESE)
    assert not scene.provider.requests
    scene.write("people.txt", CHINESE)
    scene.run(read("people.txt"), read("a.txt"), pii="block")
    withheld, plain = results_sent(scene.provider)
    assert "withheld" in withheld and plain == "hello\n"
    assert not any(each in scene.stored() for each in PERSONAL)


def test_the_command_takes_pii(pawl, provider):
    assert "personal data" in pawl("run", CHINESE, "--pii", "block", code=2).stderr
