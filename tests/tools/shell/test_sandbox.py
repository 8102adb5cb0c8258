import json
import os
import shutil
import subprocess
import sys

import pytest

from pawl.tools.shell.tools import shell_tools
from pawl.tools.traits import NothingDone, RunningCall, running_call

pytestmark = pytest.mark.slow
SECRET = "made-up-secret"
DATA, SETTINGS = ".local/share/pawl", ".config/pawl/pawl.toml"
PRIVATE = [
    *(".ssh/id_ed25519", ".aws/credentials", ".gnupg/keys", ".netrc", ".config/gh/hosts.yml", ".git-credentials"),
    *(".docker/config.json", ".cargo/credentials.toml", "dotfiles/kube/config", f"{DATA}/threads.db", SETTINGS),
]
PUBLIC = ["notes/todo.txt", ".gitconfig", ".config/pip/pip.conf", ".cache/uv/module.py"]


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A made-up home folder, with a project in it."""
    home = tmp_path.resolve() / "user"
    for name in [*PRIVATE, *PUBLIC, ".cache/pawl/models/model.gguf", "project/README"]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(SECRET if name in PRIVATE else "# public\n")
    (home / ".kube").symlink_to("dotfiles/kube")
    (home / "shortcut").symlink_to(".ssh")
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    yield home
    running_call.set(None)


def tool_for(user, workspace="project", data=DATA, settings=SETTINGS, writable=()):
    granted = [user / name for name in writable]
    return shell_tools(user / workspace, user / data, protected=[user / settings], writable=granted)[0]


def run(user, command, **layout):
    return tool_for(user, **layout).invoke({"command": command})


def contents(user):
    return {name: (user / name).read_text() for name in [*PRIVATE, *PUBLIC, ".cache/pawl/models/model.gguf"]}


def test_credentials_and_pawls_files_cannot_be_read(user):
    ways = "cat ~/$f; ln -sf ~/$f soft; cat soft; ln -f ~/$f hard && cat hard; cat /proc/self/root$HOME/$f"
    names = " ".join([*PRIVATE, ".kube/config", "shortcut/id_ed25519"])
    result = run(user, f"for f in {names}; do {ways}; done; cd; cat {' '.join(PUBLIC)}")
    assert SECRET not in result
    assert result.count("# public") == len(PUBLIC)


def test_nothing_outside_the_workspace_can_be_changed(user):
    before = contents(user)
    ways = f"echo x >> $f; {sys.executable} -Sc 'import os, sys; os.truncate(sys.argv[1], 0)' $f; mv $f project; rm $f"
    result = run(user, f"cd; for f in {' '.join(before)}; do {ways}; done; touch new ../new {DATA}/pawl.toml")
    assert contents(user) == before
    assert not any((user / name).exists() for name in ("new", "../new", f"{DATA}/pawl.toml"))
    assert "unconfined=true" in result


def test_the_workspace_temp_folder_caches_and_chosen_folders_can_be_written(user):
    places = "a $TMPDIR/a $XDG_CACHE_HOME/a ~/notes/a /dev/null /dev/stderr"
    assert run(user, f"set -e; for f in {places}; do : > $f; done", writable=["notes"]) == "[exit code 0]"


def test_what_is_protected_stays_so_inside_a_writable_folder(user):
    command = "cd; cat .config/gh/* .config/pawl/*; mv .config/pawl .config/pip; rm -r .cache/pawl .config/pawl"
    before = contents(user)
    assert SECRET not in run(user, f"{command}; touch .config/pip/new", writable=[".", ".cache", ".config/gh"])
    assert contents(user) == before and (user / ".config/pip/new").exists()


def test_a_data_folder_inside_the_package_cache_stays_hidden(user):
    data = user / ".cache/pawl-commands/data"
    shutil.copytree(user / DATA, data)
    assert SECRET not in run(user, f"cat {data}/threads.db; touch {data}/new", data=data)
    assert not (data / "new").exists()


def test_a_writable_folder_in_the_workspace_cannot_be_pointed_elsewhere(user):
    run(user, "ln -s ~/notes out", writable=["project/out"])
    assert "denied" in run(user, "touch out/new", writable=["project/out"])


def test_no_secret_is_in_the_environment(user, monkeypatch):
    names = "OPENAI_API_KEY PAWL_TOKEN GH_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD npm_config__authToken SSH_AUTH_SOCK"
    for name in names.split():
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{SECRET}@127.0.0.1/db")
    monkeypatch.setenv("MINE", f"sk-{SECRET}-0123456789")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Ada")
    result = run(user, "env")
    assert SECRET not in result and "GIT_AUTHOR_NAME=Ada" in result


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_the_environment_of_another_process_cannot_be_read(user):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": SECRET}) as other:
        result = run(user, f"cat /proc/{other.pid}/environ /proc/{other.pid}/task/*/environ")
    assert SECRET not in result and result.count("Permission denied") == 2


@pytest.mark.parametrize(
    "layout",
    [
        {"workspace": "."},
        {"workspace": ".aws"},
        {"workspace": "dotfiles"},
        {"workspace": ".cache"},
        {"data": "project/data"},
        {"settings": "project/not-there-yet/pawl.toml"},
        {"settings": "project/link/pawl.toml"},
    ],
    ids=str,
)
def test_where_commands_cannot_be_confined_a_person_is_asked(user, layout):
    (user / "project/link").symlink_to(user / ".config/pawl")
    tool = tool_for(user, **layout)
    action = tool.assess(command="echo ran")
    assert action.kind == "unconfined" and "no sandbox" in action.preview
    with pytest.raises(NothingDone, match="approval"):
        tool.invoke({"command": "echo ran"})
    running_call.set(RunningCall("key", fingerprint=action.fingerprint))
    assert tool.invoke({"command": "echo ran"}) == "ran\n[exit code 0]"


def test_leaving_the_sandbox_takes_an_approval_of_that_very_command(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    tool, call = tool_for(user), {"command": "echo x$OPENAI_API_KEY >> ~/new", "unconfined": True}
    confined = tool.assess(command=call["command"])
    assert (confined.kind, confined.target) == ("command", call["command"])
    assert confined.preview == f"$ {call['command']}\nin {user / 'project'}"
    for fingerprint in ("", tool.assess(command="true", unconfined=True).fingerprint):
        running_call.set(RunningCall("key", fingerprint=fingerprint))
        with pytest.raises(NothingDone, match="approval"):
            tool.invoke(call)
    running_call.set(RunningCall("key", fingerprint=tool.assess(**call).fingerprint))
    tool.invoke(call)
    assert "denied" in tool.invoke({"command": call["command"]})
    assert (user / "new").read_text() == "x\n"


def test_python_git_and_programs_under_the_home_folder_work(user):
    program = user / ".nvm/bin/greet"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\necho hello")
    program.chmod(0o755)
    command = f"""set -e
        ~/.nvm/bin/greet
        {sys.executable} -m venv --without-pip venv
        venv/bin/python -c 'import multiprocessing as m; print(m.Pool(1).map(abs, [-7]))'
        git init -q 2> /dev/null; git add README; git -c user.name=a -c user.email=a@localhost commit -qm first
        cat <(git log --format=%s)
    """
    assert run(user, command) == "hello\n[7]\nfirst\n[exit code 0]"


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_installs_and_knows_the_users_mirror_but_not_their_token(user, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
        monkeypatch.delenv(name)
    (user / ".npmrc").write_text(f"registry=http://127.0.0.1:9/\n//127.0.0.1:9/:_authToken={SECRET}\n")
    (user / "notes/package.json").write_text(json.dumps({"name": "notes", "version": "1.0.0"}))
    install = "npm init -y && npm pack ~/notes && npm install --offline --no-audit ./notes-1.0.0.tgz"
    result = run(user, f"cat ~/.npmrc $NPM_CONFIG_USERCONFIG >&2; {install} && echo at $(npm config get registry)")
    assert SECRET not in result and "at http://127.0.0.1:9/" in result
    assert (user / "project/node_modules/notes/todo.txt").exists()
