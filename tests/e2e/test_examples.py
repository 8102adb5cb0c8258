import asyncio
import runpy
import subprocess
import sys
from email import message_from_bytes
from mailbox import Maildir

import pytest
from aiosmtpd.controller import Controller
from command import free_port, results_sent, wait_until
from fastapi.testclient import TestClient
from paths import ROOT
from scripted import call, say
from warm import pawl_json, start

SEND_EMAIL = ROOT / "examples" / "send_email.py"
LUNCH = call("send_email", to="ada@example.com", subject="Lunch", body="Friday?")


class Mailbox:
    """Takes the first mail and never says so: the sender is in mid-send for as long as it lives."""

    def __init__(self):
        self.mails, self.hangs_up = [], False

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content))
        if self.hangs_up:
            server.transport.close()
        if len(self.mails) == 1:
            await asyncio.Event().wait()
        return "250 OK"


@pytest.fixture
def mailbox(monkeypatch, workspace):
    server = Controller(
        Mailbox(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost", ready_timeout=60
    )
    monkeypatch.delenv("SMTP_USER", raising=False)
    for name, value in {"HOST": "127.0.0.1", "PORT": str(server.port), "FROM": "me@example.com"}.items():
        monkeypatch.setenv(f"SMTP_{name}", value)
    server.start()
    yield server.handler
    server.stop()


def test_killed_in_mid_send_the_mail_does_not_go_twice(provider, mailbox):
    provider.add(LUNCH, say("It may have gone."))
    script = [sys.executable, SEND_EMAIL, "lunch"]
    with subprocess.Popen([*script, "Ask Ada to lunch"], stdin=subprocess.PIPE) as sender:
        sender.stdin.write(b"y\n")
        sender.stdin.flush()
        wait_until(lambda: mailbox.mails)
        sender.kill()
    said = subprocess.run(script, input="n\n", capture_output=True, text=True, check=True).stdout
    assert ("Send it again?" in said, said.endswith("It may have gone.\n")) == (True, True)
    assert [(mail["To"], mail.get_payload().strip()) for mail in mailbox.mails] == [("ada@example.com", "Friday?")]
    assert "unknown" in results_sent(provider)[0]


def test_a_mail_that_a_person_sends_again_keeps_its_message_id(provider, mailbox):
    provider.add(LUNCH, say("Sent."))
    sender = start("run", "Ask Ada to lunch", "-t", "lunch", "--tools", SEND_EMAIL, "--yes")
    wait_until(lambda: mailbox.mails)
    sender.kill()
    (request,) = pawl_json("resume", "lunch", code=3)["pending"]
    assert (request["kind"], len(mailbox.mails)) == ("uncertain", 1)
    pawl_json("approve", request["id"])
    first, second = (mail["Message-ID"] for mail in mailbox.mails)
    assert (first, results_sent(provider)) == (second, ["Sent to ada@example.com."])


def test_a_server_that_hangs_up_is_not_taken_for_a_failure(provider, mailbox):
    provider.add(LUNCH, say("Perhaps."))
    mailbox.hangs_up = True
    (request,) = pawl_json("run", "Ask Ada to lunch", "--tools", SEND_EMAIL, "--yes", code=3)["pending"]
    assert (request["kind"], len(mailbox.mails)) == ("uncertain", 1)


def test_a_mail_that_is_found_among_the_sent_needs_no_person(provider, mailbox, monkeypatch, tmp_path):
    provider.add(LUNCH, say("Sent."))
    sent = Maildir(tmp_path / "sent")
    monkeypatch.setenv("SENT_MAILDIR", str(tmp_path / "sent"))
    sender = start("run", "Ask Ada to lunch", "-t", "lunch", "--tools", SEND_EMAIL, "--yes")
    wait_until(lambda: mailbox.mails)
    sender.kill()
    sent.add(mailbox.mails[0])
    pawl_json("resume", "lunch")
    assert (results_sent(provider), len(mailbox.mails)) == (["Sent to ada@example.com."], 1)


def test_approval_behind_fastapi_outlives_the_app_and_is_taken_once(provider, workspace):
    make_app = runpy.run_path(str(ROOT / "examples" / "approval_api.py"))["make_app"]
    provider.add(call("refund", order=7), call("refund", order=8))
    pause = TestClient(make_app()).post("/threads/t/messages", json={"text": "Refund"}).json()["pause"]
    later = TestClient(make_app())
    answers = [later.post(f"/threads/t/pauses/{pause}", json={"approve": True}) for _ in range(2)]
    assert [each.status_code for each in answers] == [200, 409]
    assert [each.partition(",")[0] for each in results_sent(provider)] == ["Refunded order 7"]


def test_a_sub_agents_request_reaches_the_person(provider):
    provider.add(call("ask_billing", task="Pay Li"), call("pay", to="Li", euros=5), say("Paid."), say("All done."))
    command = [sys.executable, ROOT / "examples" / "sub_agents.py", "Pay Li"]
    printed = subprocess.run(command, input="y\n", capture_output=True, text=True, check=True).stdout
    assert printed == "pay({'to': 'Li', 'euros': 5})? [y/n] All done.\n"
    assert provider.requests[2]["messages"][-1]["content"] == "Paid 5 euros to Li."


def test_the_scripted_test_passes():
    runpy.run_path(str(ROOT / "examples" / "test_with_a_script.py"))[
        "test_a_payment_waits_for_approval_and_is_made_once"
    ]()
