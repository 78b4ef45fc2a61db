"""Every row that the manual has about machines meets real Ironic, and the comparison with the preview can fail."""

import re

import pytest

from support.real_ironic.announcements import disagreements
from support.real_ironic.scenarios import SCENARIOS
from support.settings import ROOT


def section(heading):
    return (ROOT / "docs/bare-metal.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def test_each_row_has_a_scenario_and_each_scenario_a_row():
    first_cells = r"(?m)^\| (?!---)(.+?) \|.*\n(?!\| ---)"
    paragraphs_and_bullets = r"(?m)(?:^- |(?<=\n\n)|\A\n)(.+)"
    documented = [
        *re.findall(first_cells, section("What happens to machines")),
        *re.findall(paragraphs_and_bullets, section("What removing it destroys")),
    ]
    covered = tuple(start for each in SCENARIOS.values() for start in each.rows)
    assert [row for row in documented if not row.startswith(covered)] == []
    assert [start for start in covered if sum(row.startswith(start) for row in documented) != 1] == []


WIPE = ("destructive", "the partition table of every disk is wiped")
WRITE = ("destructive", "its root disk is overwritten with http://a")


@pytest.mark.parametrize(
    ("said", "log", "is_on", "complaint"),
    [
        ([WRITE], ["erase_devices_metadata", "write_image http://a"], True, "not announced: erase_devices_metadata"),
        ([WRITE, WIPE], ["write_image http://a"], True, "announced, but not done: erase_devices_metadata"),
        ([WRITE], ["write_image http://a", "write_image http://a"], True, "not announced: write_image http://a"),
        ([WIPE], ["cut off: erase_devices_metadata", "erase_devices_metadata"], True, "not announced: cut off"),
        ([("notice", "is powered on")], ["ForceOff", "On"], True, "not announced: ForceOff"),
        ([("disruptive", "is powered off")], [], True, "it ends up on"),
        ([WIPE], ["erase_devices_metadata", "ForceOff"], False, "it ends up off"),
        ([("destructive", "is deprovisioned and rebooted, and stays on")], [], True, "its system still runs"),
        ([("destructive", "is melted")], [], True, "does not know what this means"),
    ],
)  # fmt: skip
def test_a_disagreement_in_either_direction_is_found(said, log, is_on, complaint):
    [found] = disagreements(said, log, was_on=True, is_on=is_on)
    assert complaint in found
