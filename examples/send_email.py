"""An agent that sends real mail, and never sends one twice on its own.

    export SMTP_HOST=smtp.example.com SMTP_FROM=me@example.com SMTP_USER=me SMTP_PASSWORD=...
    export PAWL_MODEL=... PAWL_BASE_URL=... PAWL_API_KEY=...
    python examples/send_email.py lunch "Ask ada@example.com to lunch on Friday"

Kill it while it sends, and run `python examples/send_email.py lunch`: it asks before sending again.
If SENT_MAILDIR names a Maildir in which your server keeps what it has accepted, it looks there before it asks.
The command can use the same tool: `pawl run --tools examples/send_email.py TASK`.
"""

import argparse
import mailbox
import os
import smtplib
import ssl
import sys
from contextlib import closing
from email.message import EmailMessage
from email.utils import formatdate
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

import pawl


def look_in_sent_mail(key: str, to: str, **_: str) -> str | None:
    """The call's result, if its mail is there."""
    folder = os.environ.get("SENT_MAILDIR")
    if folder and any(mail["Message-ID"] == _message_id(key) for mail in mailbox.Maildir(folder, create=False)):
        return f"Sent to {to}."
    # A copy may still be on its way. A check that is sure of no effect raises `pawl.NothingDone` here instead.
    return None


@pawl.reconcile_with(look_in_sent_mail)
def send_email(to: str, subject: str, body: str) -> str:
    """Send a plain-text email."""
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = _setting("SMTP_FROM"), to, subject
    mail["Date"] = formatdate(localtime=True)
    # The key stays the same if a person has the call run again, so a mailbox can tell that it is the same mail.
    mail["Message-ID"] = _message_id(pawl.call_key())
    mail.set_content(body)
    with closing(smtplib.SMTP(_setting("SMTP_HOST"), int(os.environ.get("SMTP_PORT", 587)), timeout=60)) as server:
        if user := os.environ.get("SMTP_USER"):
            server.starttls(context=ssl.create_default_context())
            server.login(user, _setting("SMTP_PASSWORD"))
        try:
            refused = server.send_message(mail)
        except smtplib.SMTPServerDisconnected:
            raise pawl.OutcomeUnknown("The server hung up without confirming.") from None
        except (smtplib.SMTPRecipientsRefused, smtplib.SMTPResponseException) as refusal:
            raise pawl.NothingDone(f"The server refused the mail: {refusal}") from None
    return f"Sent, except to {', '.join(refused)}." if refused else f"Sent to {to}."


TOOLS = [send_email]


def main(thread: str, task: str | None) -> None:
    key: Any = os.environ.get("PAWL_API_KEY", "")
    model = pawl.ChatModel(model=_setting("PAWL_MODEL"), base_url=_setting("PAWL_BASE_URL"), api_key=key)
    config: RunnableConfig = {"configurable": {"thread_id": thread}}
    with pawl.SqliteCheckpointer("mail.db") as saver:
        if not task and not saver.get_tuple(config):
            raise pawl.PawlError(f"There is no thread {thread!r} to go on with. Give a task too.")
        agent = pawl.create_agent(model, TOOLS, checkpointer=saver, interrupt_on={"send_email": True})
        # With no input, a thread goes on from wherever it stopped.
        state = agent.invoke({"messages": [("user", task)]} if task else None, config)
        while pauses := state.get("__interrupt__"):
            decisions = [_ask(request) for request in pauses[0].value["action_requests"]]
            # Keyed by its id, an answer cannot be taken for the answer to a later pause.
            state = agent.invoke(Command(resume={pauses[0].id: {"decisions": decisions}}), config)
    print(state["messages"][-1].text)


def _ask(request: dict[str, Any]) -> dict[str, str]:
    question = "It may have gone already. Send it again?" if request.get("kind") == "uncertain" else "Send it?"
    return {"type": "approve" if input(f"{request['args']}\n{question} [y/N] ").strip() == "y" else "reject"}


def _message_id(key: str) -> str:
    return f"<{key}@pawl.invalid>"


def _setting(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise pawl.PawlError(f"{name} is not set. The top of send_email.py lists what to set.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("thread")
    parser.add_argument("task", nargs="?")
    try:
        main(**vars(parser.parse_args()))
    except pawl.PawlError as error:
        sys.exit(f"Error: {error}")
    except (EOFError, KeyboardInterrupt):
        sys.exit("\nStopped. To go on, run it again with the thread and no task.")
