"""Every link between the manual's pages leads to a file and a heading."""

import re
from functools import cache

import pytest

from metalfleet.stacks.reference import Tables
from support.settings import ROOT

GENERATED = ROOT / "docs/reference.md"
PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")} - {GENERATED})


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


@cache
def anchors(page):
    titles = Tables().nodes if page == GENERATED else re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^-\w ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    wanted = {*links(page)}
    assert [file for file, _ in wanted if not file.exists()] == []
    found = {file: anchors(file) for file in {file for file, anchor in wanted if anchor}}
    assert [f"{file.name}#{anchor}" for file, anchor in wanted if anchor and anchor not in found[file]] == []


def test_the_readme_leads_to_every_page():
    assert {*ROOT.glob("docs/*.md")} - {file for file, _ in links(ROOT / "README.md")} == set()
