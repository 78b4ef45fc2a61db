"""Puts text into GitHub's Markdown so that it stays text."""

import re

_PLAIN = re.compile(r"\(?[A-Za-z]+(?:['-][a-z]+)*[,.;:)]*|\(?[0-9]+[,;:]?")
"""A word that GitHub can make nothing of: no link, mention, reference, emoji or list."""


def code(text: str, limit: int = 300) -> str:
    """An inline code span, on one line."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in _cut(text, limit))
    fence = _fence(text, 1)
    padded = f" {text} " if not text or "`" in (text[0], text[-1]) else text
    return f"{fence}{padded}{fence}"


def prose(text: str, limit: int = 1500) -> str:
    """A sentence that may quote users' values. Whatever is not a plain word goes into a code span."""
    words = []
    for found in re.finditer(r"`([^`]+)`([,.;:)]*)(?=\s|$)|(\S+?)([,.;:]*)(?=\s|$)", _cut(text, limit)):
        words.append(
            found[0]
            if _PLAIN.fullmatch(found[0])
            else code(found[1] or found[3]) + (found[2] or found[4] or "")
        )
    return " ".join(words)


def shape(text: str) -> str:
    """The sentence without its values, which is the same for many hosts."""
    return " ".join(
        word if _PLAIN.fullmatch(word) and not word[0].isdigit() else "…" for word in text.split()
    )


def block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def folded(summary: str, body: str) -> str:
    """`summary` is our own text, never a user's."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
