import re
import runpy

import pytest
from paths import ROOT
from scripted import Provider, call, say

import pawl
from pawl.agent.settings.load import FIELDS

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
regenerated = runpy.run_path(str(ROOT / "docs" / "generate.py"))["regenerated"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_current_and_its_links_lead_somewhere(page):
    assert regenerated(page) == page.read_text(), "run: python docs/generate.py"
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_setting_is_documented():
    assert [name for name in FIELDS if f"`{name}`" not in (ROOT / "docs" / "settings.md").read_text()] == []


def examples_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


def send_email(to: str) -> str:
    """Send an email."""
    return "sent"


def one_call_then_an_answer(body):
    offered = [tool["function"]["name"] for tool in body.get("tools", ())]
    wanted = {"send_email": {"to": "Li"}, "write_file": {"path": "result.txt", "content": "39483"}}
    wanted |= {"remember": {"fact": "Likes tea"}, "calculate": {"expression": "47 * 89"}}
    name = next((name for name in wanted if name in offered), None)
    return call(name, **wanted[name]) if name and body["messages"][-1]["role"] == "user" else say("Done.")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.real_model] * ("local_model" in examples_of(page)))
        for page in PAGES
        if examples_of(page)
    ],
)
def test_the_examples_of_a_page_run(page, workspace, monkeypatch):
    # Hosted models give way to the script, and the reader's own GGUF file to the embedded model's.
    code = re.sub(r'"(deepseek|ollama):[\w.-]+"', '"openai:scripted"', examples_of(page))
    code = code.replace('"path/to/file.gguf"', "None")
    (workspace / "handbook").mkdir()
    (workspace / "handbook" / "leave.md").write_text("Ask for leave a week ahead.")
    with Provider(respond=one_call_then_an_answer) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("PAWL_MODEL", "openai:scripted")
        names = {"model": pawl.ChatModel(model="openai:scripted"), "send_email": send_email}
        exec(code, names)
        assert bool(provider.requests) == bool(re.search(r"\.(invoke|run)\(", code))
