"""The optional parts of an install, and what to tell someone who lacks one."""

import json
import shlex
import sys
from importlib.util import find_spec

from . import ROOT
from .errors import UsageError

# For each extra in pyproject.toml, the modules that show that it is installed.
MODULES = {
    "documents": ("anydoc", "lxml", "pypdfium2"),
    "embeddings": ("huggingface_hub", "ml_dtypes", "numpy", "safetensors", "sentencepiece"),
    "local": ("gguf", "huggingface_hub", "xllamacpp"),
    "mcp": ("mcp",),
    "notify": ("apprise",),
    "otel": ("opentelemetry.sdk",),
    "prices": ("genai_prices",),
    "server": ("fastapi", "uvicorn"),
    "studio": ("langgraph_api", "langgraph_cli"),
    "web": ("ddgs", "lxml", "markdownify", "tzdata", "w3lib"),
    "cluster": ("aegra_api",),
}


def require(extra: str, subject: str, error: type[Exception] = UsageError) -> None:
    """Raise `error` unless the extra is installed. `subject` starts the message: "Reading a PDF"."""
    if not is_installed(extra):
        raise error(how_to_get(extra, subject))


def is_installed(extra: str) -> bool:
    try:
        return all(map(find_spec, MODULES[extra]))
    except ModuleNotFoundError:  # The parent of a dotted name.
        return False


def how_to_get(extra: str, subject: str) -> str:
    return f"{subject} needs the extra `{extra}`. Install it with: {install_command(extra)}"


def install_command(extra: str) -> str:
    """Adds the extra to this environment, from where Pawl was installed. Never by name alone: Pawl is not on PyPI."""
    from importlib.metadata import distributions

    command, target = [sys.executable, "-m", "pip", "install"], ["-e", f"{ROOT}[{extra}]"]
    for installed in distributions(name="pawl-agent", path=[str(ROOT.parent)]):
        # Installers write this record (PEP 610), without any password in the address.
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        url = origin.get("url", "URL-OF-PAWL")
        if vcs := origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        target = [f"pawl-agent[{extra}] @ {url}"]
    if not find_spec("pip"):  # uv's environments have none.
        command = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*command, *target])
