"""Rewrites the parts of the docs that come from the code: `python docs/generate.py`. A test keeps them current."""

import re
from collections.abc import Callable
from pathlib import Path

import click

from pawl.agent.spec import modelless_graph
from pawl.cli.main import pawl

DOCS = Path(__file__).parent


def diagram() -> str:
    return f"```mermaid\n{modelless_graph().get_graph().draw_mermaid(with_styles=False).strip()}\n```"


def commands() -> str:
    rows = ["| Command | Does |", "|---|---|"]

    def add(name: str, command: click.Command) -> None:
        context = click.Context(command)
        arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
        rows.append(f"| `{' '.join([name, *arguments])}` | {command.get_short_help_str(200)} |")
        for word, inner in getattr(command, "commands", {}).items():
            if not inner.hidden:
                add(f"{name} {word}", inner)

    for name, command in pawl.commands.items():
        add(f"pawl {name}", command)
    return "\n".join(rows)


PARTS: dict[str, Callable[[], str]] = {"diagram": diagram, "commands": commands}


def regenerated(page: Path) -> str:
    pattern = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda part: f"{part[1]}{PARTS[part[2]]()}\n{part[3]}", page.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (text := regenerated(page)) != page.read_text():
            page.write_text(text)
