import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from metalfleet.base.consequence import Consequence, Level
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Change, Field, Review, in_order

GITHUB_LIMIT = 65_536
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
WIPED = "the partition table of every disk is wiped"


def review_of(consequences=(), changes=(), **more):
    return Review("prod", in_order((each, None) for each in consequences), tuple(changes), **more)


def hosts(count):
    return [f"n{number:05}" for number in range(count)]


def test_the_worst_comes_first_and_changes_last():
    consequences = [Consequence(level, f"is {level.name.lower()}ly hit", "a") for level in Level]
    text = markdown(review_of(consequences, [Change("metal", "Host", "a", "add")]))
    places = [text.index(f"is {level.name.lower()}ly hit") for level in reversed(Level)]
    assert [*places, text.index("### Changes")] == sorted([*places, text.index("### Changes")])


def test_a_thousand_identical_changes_read_as_one_line_with_a_count():
    edit = (Field("spec.online", True, False),)
    text = markdown(
        review_of(
            [Consequence(Level.DISRUPTIVE, "is powered off", name) for name in hosts(1000)],
            [Change("metal", "BareMetalHost", name, "change", edit) for name in hosts(1000)],
        )
    )
    effect, change = (line for line in text.splitlines() if line.startswith("- "))
    assert effect.endswith("**1,000 in all**: is powered off")
    assert change.endswith("**1,000 in all**: `spec.online` `true` → `false`")


def test_every_wiped_disk_is_named():
    names = [name for name in hosts(5000) if name != "n00100"] + ["spare"]
    text = markdown(review_of([Consequence(Level.DESTRUCTIVE, WIPED, name) for name in names]))
    assert "`n[00000-00099] n[00101-04999] spare`" in text


def test_changes_are_cut_to_fit_and_no_consequence_is():
    effects = [f"is overwritten with https://example.com/{name}.img" for name in hosts(600)]
    changes = [
        Change(name, "Host", name, "change", (Field("spec.a", "é" * 150, "x"),)) for name in hosts(2000)
    ]
    text = markdown(review_of([Consequence(Level.DESTRUCTIVE, each, "a") for each in effects], changes))
    assert len(text.encode()) <= GITHUB_LIMIT
    assert all(effect.rpartition(" ")[2] in text for effect in effects)
    assert "more lines do not fit" in text


def test_too_many_different_consequences_lose_their_values_but_are_all_counted():
    many = [Consequence(Level.DESTRUCTIVE, f"is overwritten with {name}.img", name) for name in hosts(20_000)]
    text = markdown(review_of([*many, Consequence(Level.NOTICE, "is powered on", "last")]))
    assert len(text.encode()) <= GITHUB_LIMIT
    assert "**20,000 in all**: is overwritten with" in text
    assert "`last`: is powered on" in text


def test_it_fits_even_when_no_two_effects_are_alike():
    words = [name.translate(str.maketrans("0123456789", "abcdefghij")) for name in hosts(9000)]
    text = markdown(review_of([Consequence(Level.REFUSED, f"is {word}", word) for word in words]))
    assert len(text.encode()) <= GITHUB_LIMIT
    assert "**9,000 in all**" in text


PIECES = [
    *"`*_|<>[]()!#&\\~$:\n\r\t ",
    *("```", "<!--", "-->", "</details>", "<img src=x>", "@org/team", "#12", "https://example.com"),
    *("www.example.com", "[a](b)", "\n\n# x", "1. ", ":tada:", "word", "\u202e", "\u2028", "&lt;"),
]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def outline(text):
    """The blocks of the document, and the text that is outside code."""
    tokens = PARSER.parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    return [token.type for token in tokens], "".join(
        child.content for child in inline if child.type == "text"
    )


def filled_with(name, value):
    return markdown(
        Review(
            name,
            (Consequence(Level.DESTRUCTIVE, f"is overwritten with {value} now", name),),
            (Change(name, "Host", name, "change", (Field(value, value, name),)),),
            unknown=(f"What {value} holds",),
            base=value,
            error=value,
        )
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(awkward, awkward)
def test_names_and_values_stay_in_their_place(name, value):
    text = filled_with(name, value)
    blocks, prose = outline(text)
    assert blocks == outline(filled_with("a", "b"))[0]
    assert not re.search(r"[@#<$]|://|www\.|:tada:", prose)
    assert re.fullmatch(r"<!-- metalfleet stack=[\w.-]+ reviewed=failed -->", text.partition("\n")[0])


@pytest.mark.parametrize(
    "other",
    [
        [],
        [Consequence(Level.DESTRUCTIVE, WIPED, "b")],
        [Consequence(Level.DESTRUCTIVE, WIPED, "a"), Consequence(Level.NOTICE, "is powered on", "a")],
    ],
)
def test_the_fingerprint_follows_the_consequences_alone(other):
    wipe = [Consequence(Level.DESTRUCTIVE, WIPED, "a")]
    assert review_of(wipe).fingerprint != review_of(other).fingerprint
    assert review_of(wipe).fingerprint == review_of(wipe, [Change("m", "Host", "c", "add")]).fingerprint


def test_the_same_consequence_on_two_clusters_counts_twice():
    wipe = Consequence(Level.DESTRUCTIVE, WIPED, "a")
    assert [each.subject for each in in_order([(wipe, "east"), (wipe, "west")])] == ["a on east", "a on west"]


def test_an_object_that_two_sets_write_is_listed_once():
    patched = Change("rancher", "Namespace", "shop", "add", (Field("metadata.labels.a", None, "b"),))
    changes = Change("rancher", "Namespace", "shop", "add"), patched
    assert "- Namespace `shop`: added" in markdown(Review("prod", changes=changes))
