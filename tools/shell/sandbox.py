"""What a command may write, what is hidden from it, and whether that can be enforced here."""

import os
import site
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from ...common import ROOT
from ...common.secret_names import may_be_secret
from ...policy.redaction.secret_files import is_secret_file
from ...policy.redaction.secret_values import may_hold_secret
from .jobs import SandboxPlan
from .kernel import lack_of_support

# Relative to the home folder: the folders that are searched for credential files, and paths that are always hidden.
_SEARCHED = [".", ".config", ".local/share", ".cargo", ".gem", ".m2", ".cache/huggingface", "Library"]
_HIDDEN = """
    .ssh .docker .terraform.d .pki .mozilla .thunderbird .claude .claude.json .codex .gemini .yarnrc.yml
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .python_history .gradle/gradle.properties
    .cache/huggingface/stored_tokens Library/Cookies Library/Mail Library/Messages Library/Safari
"""
_HIDDEN_SETTINGS = """
    gh glab-cli gcloud op rclone fish git/credentials github-copilot containers/auth.json pypoetry/auth.toml
    google-chrome chromium microsoft-edge BraveSoftware Google/Chrome Firefox
"""
# /dev holds raw disks and the user's terminals.
_HIDDEN_SYSTEM = ["/dev", "/run/secrets"]
# Commands share these caches with the user, as moving them would lose mirror settings. For the rest, see
# `private_environment`.
_SHARED_CACHES = [".cargo/registry", ".cargo/git", ".cargo/.package-cache", ".m2/repository", "go/pkg"]

_AGENTS = ("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS")
_UNATTENDED = {"TERM": "dumb", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}


class NoSandbox(Exception):
    """Commands cannot be confined. The message says why."""


def plan_sandbox(
    workspace: Path, protected: Sequence[Path], writable: Sequence[Path], read_only: Sequence[Path] = ()
) -> SandboxPlan:
    """Works out the sandbox for one command, without changing anything. Raises `NoSandbox`."""
    if lack := lack_of_support():
        raise NoSandbox(f"no sandbox exists on this machine ({lack})")
    workspace = workspace.resolve()
    hidden = [*protected, user_cache_path("pawl", appauthor=False), *_credentials()]
    for path in hidden:
        # Landlock cannot deny a path below one that it allows, so nothing in a writable folder can be hidden.
        if _leads_through(path, workspace) or workspace.is_relative_to(_real(path)):
            raise NoSandbox(
                f"no sandbox can keep commands from {path} in this workspace (start Pawl in another folder)"
            )
    own_cache = user_cache_path("pawl-commands", appauthor=False)
    roots = [workspace, own_cache, *(Path.home() / name for name in _SHARED_CACHES), *writable]
    # One root inside another needs no grant, and a command could have made it a link to anywhere.
    outermost = [root for root in roots if not any(_leads_through(root.parent, _real(other)) for other in roots)]
    outermost = [root for root in outermost if not any(_real(root).is_relative_to(_real(path)) for path in hidden)]
    return {
        "cache": str(own_cache),
        "writable": [str(_real(root)) for root in outermost],
        "hidden": _places([*hidden, *map(Path, _HIDDEN_SYSTEM)]),
        "read_only": [*map(str, read_only)],
    }


def own_code_in(workspace: Path) -> tuple[Path, ...]:
    """What Pawl itself runs from this workspace. Whoever changes it gets out of the sandbox and past the policy."""
    workspace, root = _real(workspace), ROOT
    libraries = [*map(Path, site.getsitepackages()), *(file.parent for file in root.glob("*/__init__.py"))]
    if any(workspace.is_relative_to(_real(folder)) for folder in libraries):
        return (workspace,)
    code = [Path(sys.prefix), Path(sys.base_prefix), *libraries]
    code += [root / name for name in ("__init__.py", "__main__.py", "__pycache__")]
    # An editable install puts a project's folder on the path, and Python starts by importing this from there.
    for file in (file for folder in site.getsitepackages() for file in Path(folder).glob("*.pth")):
        lines = os.fsdecode(file.read_bytes()).splitlines()
        code += [file.parent / line / "sitecustomize.py" for line in lines if os.path.isdir(file.parent / line)]
    return tuple(map(Path, _places([path for path in code if _leads_through(path, workspace)])))


def command_environment(*, confined: bool) -> dict[str, str]:
    """Pawl's environment without its secrets. Only an unconfined command is told of the user's key agents."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if (not confined if name in _AGENTS else not _is_secret(name, value))
    }
    return kept | _UNATTENDED


def _is_secret(name: str, value: str) -> bool:
    # GIT_CONFIG_KEY_0 is dropped for the KEY in its name, and git fails unless its companions are dropped too.
    is_git_setting = name.upper().startswith(("GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE"))
    return is_git_setting or may_be_secret(name) or may_hold_secret(value)


def _credentials() -> list[Path]:
    home = Path.home()
    settings = {
        home / ".config",
        home / "Library/Application Support",
        home / os.environ.get("XDG_CONFIG_HOME", ".config"),
    }
    found = [home / name for name in _HIDDEN.split()]
    found += [folder / name for folder in sorted(settings) for name in _HIDDEN_SETTINGS.split()]
    for name in _SEARCHED:
        with suppress(OSError):
            found += filter(is_secret_file, (home / name).iterdir())
    # Hiding a path keeps the folders above it from being listed, so that is done only for what is there.
    return [home / ".ssh", *filter(os.path.lexists, found)]


def _places(paths: Sequence[Path]) -> list[str]:
    """Where the paths lead, and where each link on the way lies, so that it cannot be pointed elsewhere."""
    links = [each for path in paths for each in (path, *path.parents) if os.path.islink(each)]
    return [*(str(_real(path)) for path in paths), *(str(_real(link.parent) / link.name) for link in links)]


def _leads_through(path: Path, folder: Path) -> bool:
    return any(_real(each).is_relative_to(folder) for each in (path, *path.parents))


def _real(path: Path) -> Path:
    # Unlike `resolve`, this survives a loop of links.
    return Path(os.path.realpath(path))
