"""A ban on a file holds however the model comes at it."""

import os
from pathlib import Path

import pytest
from scripted import call, say


@pytest.mark.parametrize("setting", ["forbid", "ask"])
def test_a_search_or_listing_from_above_leaves_out_banned_files(pawl, provider, workspace, setting):
    Path(os.environ["PAWL_HOME"], "pawl.toml").write_text(f'{setting} = ["read_file(hr/**)", "read_file(*.csv)"]')
    (workspace / "hr").mkdir()
    for name in ["hr/pay.txt", "staff.csv", "open.txt"]:
        (workspace / name).write_text("hit")
    (workspace / "link").symlink_to("hr/pay.txt")
    provider.add(call("search_files", pattern="hit"), call("list_files"), say("Done."))
    pawl("run", "Look around")
    results = [each["content"] for each in provider.requests[-1]["messages"] if each["role"] == "tool"]
    assert results == ["open.txt:1: hit", "link\nopen.txt"]


def test_a_ban_holds_for_the_name_of_a_link(pawl, provider, workspace):
    Path(os.environ["PAWL_HOME"], "pawl.toml").write_text('forbid = ["write_file(*.py)"]')
    (workspace / "a.py").symlink_to("a.txt")
    provider.add(call("write_file", path="a.py", content="x"), say("Done."))
    pawl("run", "--yes", "Write it")
    assert "forbids" in provider.requests[-1]["messages"][-1]["content"] and not (workspace / "a.txt").exists()
