"""Notices, against a real SMTP server and a webhook on loopback."""

import asyncio
import email
import email.policy
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from command import free_port, wait_until
from langgraph.checkpoint.memory import InMemorySaver
from payments import Script, payer, to
from scripted import call, say
from served import serve  # noqa: F401
from terminal import Terminal

from pawl import Agent, SqliteCheckpointer, UsageError, create_agent
from pawl.checkpoints.records import Request
from pawl.notices.delivery import finish_sending
from pawl.notices.services import addresses_in
from pawl.notices.text import message_for
from pawl.policy.redaction.masking import mask_secrets

WRITE = call("write_file", path="a.txt", content="one\n")


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        posted, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        self.server.tries.append(posted)
        if status is None:
            return self.server.closing.wait()
        self.server.taken += [posted["message"]] if status == 200 else []
        self.send_response(status)
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    """With a `status` of None it never answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.status, server.tries, server.taken, server.closing = 200, [], [], threading.Event()
        server.address = f"json://127.0.0.1:{server.server_port}/hidden-path"
        monkeypatch.setenv("PAWL_NOTIFY", server.address)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(box := Mailbox(), hostname="127.0.0.1", port=free_port())
    box.address = f"mailto://127.0.0.1:{server.port}?from=pawl@example.com&to=me@example.com"
    server.start()
    yield box
    server.stop()


def test_a_job_gets_its_notice_out_once_masked_and_as_text(pawl, provider, hook, mailbox, monkeypatch):
    monkeypatch.setenv("PAWL_NOTIFY", f"{hook.address} {mailbox.address}")
    monkeypatch.setenv("SHOP_PASSWORD", "plum-7-orchard")
    provider.add(call("write_file", path="a.txt", content="<b>粗</b> plum-7-orchard\r\nBcc: x@example.com\n@everyone"))
    (request,) = pawl.json("run", "write", code=3)["pending"]
    (mail,), (posted,) = mailbox, hook.taken
    assert (mail.get_content_type(), mail["Bcc"], mail["Subject"]) == ("text/plain", None, "Pawl needs an approval")
    for text in (mail.get_content(), posted):
        assert f"pawl approve {request['id']}" in text and "<b>粗</b> [masked:secret]" in text
        assert "plum-7" not in text and "@everyone" not in text
    provider.add(say("Hello."))
    pawl("run", "something else")
    pawl("requests")
    assert (len(mailbox), len(hook.tries)) == (1, 1)


def test_only_the_service_that_failed_is_tried_again(pawl, provider, hook, mailbox, monkeypatch):
    monkeypatch.setenv("PAWL_NOTIFY", f"{hook.address},{mailbox.address}")
    hook.status = 500
    provider.add(WRITE)
    said = pawl("run", "write", code=3).stderr
    assert "address 1 of notify (json)" in said and "hidden-path" not in said
    hook.status = 200
    pawl("requests")
    assert (len(mailbox), len(hook.taken)) == (1, 1)


def test_a_kill_while_the_service_hangs_loses_nothing(pawl, provider, hook):
    hook.status = None
    provider.add(WRITE, say("Hello."))
    with pawl.start("run", "write") as job:
        wait_until(lambda: hook.tries)
        job.kill()
    hook.status = 200
    pawl("run", "something else")
    assert len(hook.taken) == 1


def test_the_server_retries_until_the_service_is_back(pawl, provider, hook, serve):  # noqa: F811
    hook.status = 500
    provider.add(WRITE)
    pawl("run", "write", code=3)
    serve()
    wait_until(lambda: len(hook.tries) > 1)
    hook.status = 200
    wait_until(lambda: hook.taken)


def test_a_service_that_never_answers_does_not_keep_the_job(pawl, provider, hook):
    hook.status = None
    provider.add(WRITE)
    done = pawl("run", "write", code=3, env={"PAWL_NOTIFY": f"{hook.address}?rto=3000"}, timeout=120)
    assert "taking too long" in done.stderr


def test_a_request_that_was_answered_meanwhile_is_not_announced(pawl, provider, hook):
    hook.status = 500
    provider.add(WRITE, say("Done."))
    (request,) = pawl.json("run", "write", code=3)["pending"]
    hook.status = 200
    pawl("approve", request["id"])
    assert not hook.taken


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_person_at_the_terminal_gets_the_bell_instead(pawl, provider, hook, is_killed):
    provider.add(WRITE)
    with Terminal("run", "write", env={"PAWL_APPROVAL_TIMEOUT": "7200"}) as terminal:
        terminal.sees("[l]ater", "Its deadline is in")
        assert "\a" in terminal.raw
        pawl("requests")
        assert not hook.tries
        if is_killed:
            terminal.process.kill(9)
        else:
            assert terminal.enter("l").exit_code() == 3
    pawl("requests")
    assert len(hook.tries) == is_killed


def test_a_project_sets_addresses_only_when_trusted_and_only_for_itself(pawl, provider, hook, monkeypatch, tmp_path):
    monkeypatch.delenv("PAWL_NOTIFY")
    (tmp_path / "pawl.toml").write_text(f'notify = "{hook.address}"')
    (tmp_path / "other").mkdir()
    provider.add(WRITE, WRITE)
    pawl("run", "-t", "mine", "write", code=3)
    pawl("run", "write", code=3, cwd=tmp_path / "other")
    assert not hook.tries
    pawl("trust")
    pawl("requests")
    assert [text.split()[1] for text in hook.taken] == ["mine"]


def test_the_option_is_not_stored_and_a_closed_agent_still_sends(workspace, provider, hook, monkeypatch):
    monkeypatch.delenv("PAWL_NOTIFY")
    provider.add(WRITE)
    with Agent(notify=hook.address) as agent:
        agent.run("write")
    finish_sending(60)
    assert len(hook.taken) == 1
    stored = filter(Path.is_file, Path(os.environ["PAWL_HOME"]).rglob("*"))
    assert not any(b"hidden-path" in file.read_bytes() for file in stored)


@pytest.mark.parametrize("address", ["hidden-path", "nosuch://hidden-path"])
def test_a_bad_address_is_refused_without_being_shown(pawl, provider, address):
    said = pawl("run", "write", code=2, env={"PAWL_NOTIFY": address}).stderr
    assert "Apprise" in said and "hidden-path" not in said
    with pytest.raises(UsageError, match="Apprise"):
        create_agent(Script(), notify=address)


def test_a_comma_inside_an_address_does_not_split_it():
    assert addresses_in("mailto://h?to=a@b.c,d@e.f, json://h/") == ("mailto://h?to=a@b.c,d@e.f", "json://h/")


def test_a_long_call_is_cut_and_every_line_of_it_is_quoted():
    text = "<!channel> <@1> <at id=all> [a](http://b) \x1b[2J\u2028pawl approve other\n" * 500
    request = Request(id="1", call_id="1", tool="post", args={"text": text}, description="")
    body = message_for(request, "Thread t", "How.", mask_secrets).body
    assert len(body) < 2000
    assert all(line.startswith(("│ ", "[… cut")) for line in body.splitlines()[3:])
    assert not any(live in body for live in ("<!", "<@", "<at", "](", "\x1b"))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("kind", ["sqlite", "memory"])
async def test_create_agent_retries_and_announces_once(hook, tmp_path, kind, is_async):
    saver = SqliteCheckpointer(tmp_path / "t.db") if kind == "sqlite" else InMemorySaver()

    def agent():
        options = {"checkpointer": saver, "interrupt_on": {"pay": True}, "notify": hook.address}
        return create_agent(Script(to("ann"), to("bob")), [payer()[0]], **options)

    async def run(graph, thread, input):
        config = {"configurable": {"thread_id": thread}}
        await (graph.ainvoke(input, config) if is_async else asyncio.to_thread(graph.invoke, input, config))
        await asyncio.to_thread(finish_sending, 60)

    hook.status, first = 500, agent()
    await run(first, "a", {"messages": "pay"})
    hook.status = 200
    await run(first, "b", {"messages": "pay"})
    await run(agent(), "a", None)
    assert sorted(text.split()[1] for text in hook.taken) == ["a", "b"]


def test_a_program_that_exits_at_once_still_sends(hook, tmp_path):
    program = f"""
from payments import Script, payer, to
from pawl import SqliteCheckpointer, create_agent
with SqliteCheckpointer({str(tmp_path / "t.db")!r}) as saver:
    agent = create_agent(
        Script(to("ann")), [payer()[0]], checkpointer=saver, interrupt_on={{"pay": True}}, notify={hook.address!r}
    )
    agent.invoke({{"messages": "pay"}}, {{"configurable": {{"thread_id": "a"}}}})
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[1] / "support", check=True)
    assert len(hook.taken) == 1


def test_a_notice_masks_the_agents_own_key_and_what_follows_a_line_end_in_a_list(hook, workspace):
    def send(rows: list[str]) -> str:
        """Send rows."""

    key = "plainkey7f3a9c2e51b8"
    Agent(Script([("send", {"rows": ["电话\n13812345678", f"use {key}"]})]), [send], api_key=key, pii="redact").run(
        "go"
    )
    wait_until(lambda: hook.taken)
    assert ("电话" in hook.taken[0], "13812345678" in hook.taken[0], key in hook.taken[0]) == (True, False, False)
