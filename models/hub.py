"""Hugging Face, with failures that name their cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..common.errors import PawlError, UsageError


def files_of(repo: str) -> list[str]:
    from huggingface_hub import model_info

    with _explaining_failures(repo):
        return [file.rfilename for file in model_info(repo, timeout=20).siblings or ()]


def download(repo: str, name: str, folder: Path | None = None) -> str:
    """Into `folder`, or else into the client's own cache."""
    from huggingface_hub import hf_hub_download

    with _explaining_failures(repo):
        return hf_hub_download(repo, name, local_dir=folder)


@contextmanager
def _explaining_failures(repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's network errors share no base class
        if isinstance(error, OSError) and error.errno:
            raise PawlError(f"Cannot store {repo}: {error}. Free some disk space, or set XDG_CACHE_HOME.") from error
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise UsageError(
                f"Hugging Face does not offer {repo} (HTTP {status}). Check the name; a gated model needs HF_TOKEN."
            ) from error
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise PawlError(
            f"Cannot download {repo}: {cause}. Check the network, or set HF_ENDPOINT to a mirror."
        ) from error
