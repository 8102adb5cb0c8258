"""The web page: what it shows of tool calls and plans."""

import bank
import pytest
from browsing import address_of, ends_with, press, send, type_in, write
from command import results_sent, wait_until
from playwright.sync_api import expect
from scripted import call, calls, say
from warm import pawl_json, start

pytest_plugins = ["browsing"]


@pytest.mark.parametrize(
    ("amount", "choice", "told", "shown"),
    [(71, "Run again", "paid 71", "Done"), (72, "Do not run again", "unknown", "Outcome unknown")],
)
def test_a_call_that_a_crash_left_uncertain_is_put_to_the_person(site, visit, amount, choice, told, shown):
    site.provider.add(call("pay", amount=amount, trouble="die"), say("Settled."))
    start("run", "Pay", "-t", f"crash-{amount}", "--tools", bank.__file__, "--yes", **site.where).wait()
    page = visit(address_of(site, pawl_json("show", f"crash-{amount}", **site.where)["thread_id"]))
    expect(page.locator(".call .state")).to_have_text("Outcome unknown")
    press(page, "Resume")
    expect(page.locator(".card.uncertain")).to_contain_text("may or may not have taken effect")
    expect(page.locator(".call .state")).to_have_text("Outcome unknown")
    press(page, choice)
    ends_with(page, "Settled.")
    assert told in results_sent(site.provider)[0]
    for _ in ("live", "stored"):
        expect(page.locator(".call .state")).to_contain_text(shown)
        page.reload()


def test_a_command_that_is_stopped_or_fails_says_so(site, visit):
    site.provider.add(call("run_command", command="exit 3"), call("run_command", command="echo begun; sleep 60"))
    page = visit()
    send(page, "Run them")
    press(page, "Approve")
    expect(page.locator(".call .state")).to_contain_text(["Failed", "Waiting"])
    expect(page.locator("#workspace")).to_have_text(site.folder.name)
    press(page, "Approve")
    expect(page.locator(".call .output").last).to_contain_text("begun")
    press(page, "Stop")
    for _ in ("live", "stored"):
        expect(page.locator(".call .state")).to_contain_text(["Failed", "Outcome unknown"])
        page.reload()


def test_a_plan_shows_its_steps_and_the_trace_its_timings(site, visit):
    steps = [
        {"id": "sum", "tool": "calculate", "args": {"expression": "2 + 3"}},
        {"id": "bad", "tool": "calculate", "args": {"expression": "1 / 0"}},
        {"id": "never", "tool": "calculate", "args": {"expression": "{{bad}}"}},
        {"id": "save", "tool": "write_file", "args": {"path": "sum.txt", "content": "{{sum}}"}},
    ]
    site.provider.add(call("plan", steps=steps), say("Saved."))
    page = visit()
    send(page, "Plan it")
    states = page.locator(".steps .state")
    for never in ("Skipped", "Skipped"):
        expect(page.locator(".card")).to_be_visible()
        expect(states).to_contain_text(["Done", "Failed", never, "Waiting"])
        page.reload()
    press(page, "Approve")
    ends_with(page, "Saved.")
    page.reload()
    expect(states).to_have_text(["Done", "Failed", "Skipped", "Done"])
    expect(page.locator(".steps .output").first).to_have_text("5")

    press(page, "Trace")
    expect(page.locator(".span.tool code")).to_have_text(["calculate", "calculate", "write_file"])
    expect(page.locator(".span.decision .figure").filter(has_text="Approve")).to_have_count(1)
    first, last = (bar.bounding_box() for bar in page.locator(".span.model .bar").all())
    assert first["x"] + first["width"] <= last["x"]
    page.locator(".span.tool summary").last.click()
    expect(page.locator(".span.tool").last.get_by_text("sum.txt").first).to_be_visible()
    press(page, "Close")
    expect(page.locator("#trace")).to_be_hidden()


def test_an_edited_call_shows_what_ran(site, visit):
    site.provider.add(call("run_command", command="echo theirs"), say("Ran."))
    page = visit()
    send(page, "Run it")
    press(page, "Edit")
    type_in(page.get_by_label("command"), "echo mine")
    press(page, "Approve with changes")
    for _ in ("live", "stored"):
        ends_with(page, "Ran.")
        expect(page.locator(".call summary > :visible")).to_contain_text(["run_command", "echo mine", "Edited", "Done"])
        expect(page.locator(".call .output")).to_contain_text("mine")
        expect(page.locator(".call")).not_to_contain_text("theirs")
        page.reload()


def test_a_call_that_a_new_message_passes_over_is_declined(site, visit):
    site.provider.add(calls(write("passed.txt")), say("Dropped."))
    page = visit()
    send(page, "Write it")
    expect(page.locator(".card")).to_be_visible()
    send(page, "Never mind")
    ends_with(page, "Dropped.")
    expect(page.locator(".call .state")).to_have_text("Declined")


def test_parallel_commands_each_show_their_own_output(site, visit):
    wait = "until [ -e {} ]; do sleep 0.05; done".format
    commands = [f"{wait('begun')}; echo left; {wait('end')}", f"touch begun; echo right; {wait('end')}"]
    site.provider.add(calls(*(("run_command", {"command": each}) for each in commands)), say("Both ran."))
    page = visit()
    send(page, "Run both")
    press(page, "Approve all")
    try:
        for _ in ("live", "replayed"):
            expect(page.locator(".call[data-status=running] .output")).to_have_text(["left", "right"])
            page.reload()
    finally:
        (site.folder / "end").touch()
    ends_with(page, "Both ran.")


def test_a_paused_plan_shows_what_its_steps_did_without_the_runs_events(site, visit):
    steps = [
        {"id": name, "tool": "pay", "args": {"amount": amount}}
        for name, amount in (("edited", 91), ("refused", 92), ("open", 93))
    ]
    site.provider.add(call("plan", steps=steps), say("Planned."))
    edited, refused, _ = pawl_json("run", "Pay three", "--tools", bank.__file__, code=3, **site.where)["pending"]
    pawl_json("approve", edited["id"], "--edit", '{"amount": 90}', code=3, **site.where)
    thread = pawl_json("reject", refused["id"], code=3, **site.where)["thread_id"]
    page = visit(address_of(site, thread))
    for last in ("Waiting", "Done"):
        expect(page.locator(".steps .state")).to_have_text(["Done", "Declined", last])
        expect(page.locator(".steps .gist")).to_have_text(["90", "92", "93"])
        page.locator(".steps summary").first.click()
        expect(page.get_by_text("paid 90", exact=True)).to_be_visible()
        if last == "Waiting":
            press(page, "Approve")
            ends_with(page, "Planned.")
            page.reload()


def test_a_call_at_work_in_the_terminal_is_not_called_unknown(site, visit):
    site.provider.add(call("pay", amount=73, trouble="wait"), say("Paid there."))
    running = start("run", "Pay slowly", "--tools", bank.__file__, "--yes", **site.where)
    try:
        wait_until(lambda: (log := site.folder / "bank.log").exists() and "\n73 " in f"\n{log.read_text()}")
        page = visit()
        page.get_by_role("link", name="Pay slowly").click()
        expect(page.get_by_role("status")).to_contain_text("somewhere else")
        expect(page.locator(".call .state")).to_have_text("No result yet")
    finally:
        (site.folder / "go").touch()
        running.wait()
    ends_with(page, "Paid there.")
    expect(page.locator(".call .state")).to_have_text("Done")
