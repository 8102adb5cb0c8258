"""A thread stays with its folder, whatever becomes of the path."""

import pytest
from scripted import call, say
from warm import pawl_json

pytestmark = pytest.mark.slow
WRITE = call("write_file", path="a.txt", content="hi")


@pytest.fixture
def project(provider, workspace):
    (folder := workspace / "project").mkdir()
    provider.add(say("Hello."))
    pawl_json("run", "hi", "-t", "t", cwd=folder)
    provider.add(WRITE, say("Done."))
    return folder


def test_continue_never_takes_another_folders_thread(project, workspace):
    assert "no thread" in pawl_json("run", "-c", "--yes", "write", cwd=workspace, code=2)["error"]
    pawl_json("run", "-c", "--yes", "write", cwd=project)
    assert (project / "a.txt").exists()


def test_a_thread_follows_its_renamed_folder(project, workspace):
    renamed = project.rename(workspace / "renamed")
    project.mkdir()
    assert "no thread" in pawl_json("run", "-c", "--yes", "write", cwd=project, code=2)["error"]
    assert "pawl move" in pawl_json("run", "-t", "t", "--yes", "write", cwd=project, code=2)["error"]
    pawl_json("run", "-t", "t", "--yes", "write", cwd=renamed)
    assert ([*project.iterdir()], (renamed / "a.txt").exists()) == ([], True)


def test_undo_follows_too(project, workspace):
    pawl_json("run", "-c", "--yes", "write", cwd=project)
    renamed = project.rename(workspace / "renamed")
    project.mkdir()
    (project / "a.txt").write_text("hi")
    assert "another folder" in pawl_json("undo", "t", code=2)["error"]
    pawl_json("undo", "t", cwd=renamed)
    assert ((project / "a.txt").exists(), (renamed / "a.txt").exists()) == (True, False)


def test_a_waiting_call_is_not_run_in_a_new_folder_at_the_old_path(provider, workspace):
    (project := workspace / "project").mkdir()
    (project / "tools.py").write_text("def greet() -> str:\n    'Greet.'\n    return 'hi'\n")
    provider.add(call("run_command", command="touch made"), say("Done."))
    (request,) = pawl_json("run", "go", "--tools", "tools.py", cwd=project, code=3)["pending"]
    renamed = project.rename(workspace / "renamed")
    project.mkdir()
    assert "another folder" in pawl_json("approve", request["id"], code=2)["error"]
    pawl_json("approve", request["id"], cwd=renamed)
    assert ([*project.iterdir()], (renamed / "made").exists()) == ([], True)


def test_a_thread_can_be_moved_to_any_folder(project, workspace):
    project.rmdir()
    (clone := workspace / "clone").mkdir()
    assert "not a folder" in pawl_json("move", "t", project, code=2)["error"]
    assert pawl_json("move", "t", cwd=clone)["workspace"] == str(clone)
    pawl_json("run", "-c", "--yes", "write", cwd=clone)
    assert (clone / "a.txt").exists()
