import re
import runpy
from pathlib import Path

import pytest

from pawl.app.settings import FIELDS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
regenerated = runpy.run_path(str(ROOT / "docs" / "generate.py"))["regenerated"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_current_and_its_links_lead_somewhere(page):
    assert regenerated(page) == page.read_text(), "run: python docs/generate.py"
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_setting_is_documented():
    assert [name for name in FIELDS if f"`{name}`" not in (ROOT / "docs" / "settings.md").read_text()] == []


def test_the_graph_fits_on_two_screens():
    assert len((ROOT / "graph" / "loop.py").read_text().splitlines()) <= 100
