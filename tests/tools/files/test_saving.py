import os
import signal
import struct
import subprocess
import sys

import pytest

from pawl.checkpoints.database import Database
from pawl.tools.files.saving import changing_files, save
from pawl.tools.files.tools import file_tools

OLD, NEW = b"old " * 50_000, b"new " * 30_000
# The owner and user 4242 may read and write; nobody else may.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry) for entry in [(1, 6, -1), (2, 6, 4242), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
)
# Once the file or its draft is opened, the system kills the process, or refuses the write, at a size limit.
SAVE_WITH_A_LIMIT = """
import resource, signal, sys
from pathlib import Path
from pawl.checkpoints.database import Database
from pawl.tools.files.saving import changing_files, save

def limit(event, args):
    if event == "open" and args[1] in ("r+", "x") and not limited:
        limited.append(resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1)))
    elif event == "open" and args[1] == "r+":
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))

database, limited = Database(sys.argv[1]), []
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[3]))
with changing_files(database):
    sys.addaudithook(limit)
    save(Path(sys.argv[2]), b"new " * 30_000, database)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's extended attributes")


@pytest.fixture
def database(tmp_path_factory):
    made = Database(tmp_path_factory.mktemp("data") / "threads.db")
    yield made
    made.close()


@pytest.fixture
def file(workspace):
    (workspace / "a").write_bytes(OLD)
    return workspace / "a"


def saved(file, database):
    with changing_files(database):
        save(file, NEW, database)
    assert file.read_bytes() == NEW


def stopped(file, database, action="SIG_DFL"):
    return subprocess.run([sys.executable, "-c", SAVE_WITH_A_LIMIT, database.path, file, action], capture_output=True)


def start_again(workspace, database):
    file_tools(workspace, page_chars=100, database=database)
    assert not database.rows("SELECT key FROM ledger")


def test_a_hard_link_stays_one_file(file, database, workspace):
    os.link(file, workspace / "b")
    saved(file, database)
    assert file.samefile(workspace / "b")


@on_linux
@pytest.mark.parametrize("where", ["file", "folder"])
def test_attributes_and_acls_are_neither_lost_nor_gained(file, database, workspace, where):
    def metadata():
        status = file.stat()
        return (
            status.st_mode,
            status.st_uid,
            status.st_gid,
            {name: os.getxattr(file, name) for name in os.listxattr(file)},
        )

    try:
        os.setxattr(file, "user.tag", b"x")
        os.setxattr(
            *((file, "system.posix_acl_access") if where == "file" else (workspace, "system.posix_acl_default")), ACL
        )
    except OSError:
        pytest.skip("this file system has no ACLs")
    os.chown(file, -1, 4300 if os.getuid() == 0 else [os.getgid(), *os.getgroups()][-1])
    os.utime(file, (0, 0))
    before = metadata()
    saved(file, database)
    assert (metadata(), os.listdir(workspace)) == (before, ["a"])
    assert file.stat().st_mtime > 0


@on_linux
def test_the_draft_of_a_killed_write_is_removed(file, database, workspace):
    assert stopped(file, database).returncode == -signal.SIGXFSZ
    assert len(os.listdir(workspace)) == 2
    start_again(workspace, database)
    assert (os.listdir(workspace), file.read_bytes()) == (["a"], OLD)


@pytest.mark.parametrize("saved_since", [None, b"mine"])
def test_a_killed_write_in_place_is_finished_unless_the_file_was_saved_since(file, database, workspace, saved_since):
    os.link(file, workspace / "b")
    assert stopped(file, database).returncode == -signal.SIGXFSZ
    assert file.read_bytes() not in (OLD, NEW)
    if saved_since:
        file.write_bytes(saved_since)
    start_again(workspace, database)
    assert (workspace / "b").read_bytes() == (saved_since or NEW)


def test_a_write_in_place_that_the_system_refuses_is_taken_back(file, database, workspace):
    os.link(file, workspace / "b")
    assert b"File too large" in stopped(file, database, "SIG_IGN").stderr
    assert file.read_bytes() == OLD
