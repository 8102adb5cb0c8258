"""From a model's name to a GGUF file on disk: found, or downloaded once and kept."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ...common.errors import PawlError, UsageError
from ...common.events import notice
from ..hub import download, files_of

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:/(?P<file>\w[\w./+-]*\.gguf))?", re.ASCII)
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_PREFERRED_QUANTISATIONS = ("q4_k_m", "q8_0")


def model_file(model: str | Path) -> Path:
    path = Path(model).expanduser()
    on_hub = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    # `models/old/x.gguf` has the shape of a hub name; beside a `models` folder, it is a path.
    if on_hub and not (on_hub["file"] and Path(path.parts[0]).is_dir()) and not path.is_file():
        path = _cached(on_hub["repo"], on_hub["file"])
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise UsageError(
            f"Cannot read the model file {path}: {error.strerror}. Name a GGUF file or a Hugging Face owner/repo."
        ) from error
    if magic != b"GGUF":
        raise UsageError(f"{path} is not a GGUF file, the only format that the embedded server runs.")
    return path.resolve()


def _cached(repo: str, file: str | None) -> Path:
    cache = platformdirs.user_cache_path("pawl", appauthor=False) / "models"
    folder = cache / "/".join(filter(None, (repo, file))).replace("/", "--")
    try:
        if not _weights(folder):
            with _locked(folder):
                if not _weights(folder):
                    _install(repo, file, folder)
    except OSError as error:
        raise PawlError(
            f"Cannot store {repo} in {cache}: {error}. Free some disk space, or set XDG_CACHE_HOME to another folder."
        ) from error
    return _weights(folder)[0]


def _weights(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.gguf"))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(f"{folder}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        notice("Waiting for another process, which is downloading the same model.")
        held = lock.acquire()
    with held:
        yield


def _install(repo: str, file: str | None, folder: Path) -> None:
    """Build the folder under another name, so that it appears whole or not at all."""
    staging = Path(f"{folder}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # left by a process that was killed
    try:
        notice(f"Downloading {repo} from Hugging Face, once, into {folder.parent}.")
        available = files_of(repo)
        if chosen := _choose_gguf(available, file):
            _download(repo, chosen, staging / "ready")
        elif file:
            raise UsageError(f"{repo} has no file {file}. Name one that it has, or just {repo}.")
        else:
            _download_and_convert(repo, available, staging / "source", staging / "ready")
        shutil.rmtree(folder, ignore_errors=True)
        (staging / "ready").rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _choose_gguf(available: list[str], wanted: str | None) -> list[str]:
    """One model's files: several, if it is split."""
    # An `mmproj` file is a model's image encoder, not a model.
    models = sorted(name for name in available if name.endswith(".gguf") and "mmproj" not in name)
    preferred = [name for kind in _PREFERRED_QUANTISATIONS for name in models if kind in name.lower()]
    choice = wanted or next(iter(preferred + models), "")
    return [name for name in models if _SHARD.sub("", name) == _SHARD.sub("", choice)]


def _download_and_convert(repo: str, available: list[str], source: Path, target: Path) -> None:
    from .convert import SOURCE_FILES, can_convert, convert

    config = {}
    if "config.json" in available:
        _download(repo, ["config.json"], source)
        config = json.loads((source / "config.json").read_bytes())
    if not can_convert(config):
        raise UsageError(f"{repo} holds no GGUF file. Name a repository that does; its name often ends in -GGUF.")
    _download(repo, [name for name in available if any(fnmatch(name, kind) for kind in SOURCE_FILES)], source)
    notice("Converting the model to GGUF.")
    target.mkdir()
    convert(source, config, target / f"{Path(repo).name}-Q8_0.gguf")


def _download(repo: str, names: list[str], folder: Path) -> None:
    for name in names:
        download(repo, name, folder)
