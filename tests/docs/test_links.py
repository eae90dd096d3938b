"""The pages lead to each other, and name only commands that exist."""

import re
import subprocess

import pytest
from pages import PAGES, ROOT, name_of, prose_of


def links_of(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


@pytest.mark.parametrize(
    ("index", "folder"), [("README.md", "docs"), ("CONTRIBUTING.md", "contributing")]
)
def test_every_page_is_listed(index, folder):
    pages = {name_of(page) for page in PAGES if page.parent.name == folder}
    assert pages <= set(links_of(ROOT / index))


def test_the_commands_of_dev_exist():
    usage = subprocess.check_output([ROOT / "dev", "help"], text=True)
    named = {
        name for page in PAGES for name in re.findall(r"\./dev (\w+)", page.read_text("utf-8"))
    }
    assert "demo" in named
    assert named <= set(re.findall(r"(?m)^  (\w+)", usage))
