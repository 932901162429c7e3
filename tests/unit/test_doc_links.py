"""The links within the README and the manual."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


@cache
def anchors(page):
    """As GitHub makes them from headings: lower case, no punctuation, and a number after each repeat."""
    headings = Counter(
        re.sub(r"[^\w -]", "", "".join(part.content for part in text.children)).lower().replace(" ", "-")
        for opening, text in pairwise(tokens(page))
        if opening.type == "heading_open"
    )
    return {f"{name}-{repeat}" if repeat else name for name, count in headings.items() for repeat in range(count)}


def broken_links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    links = [part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")]
    return [link for link in links if not resolves(page, urlsplit(link))]


def resolves(page, link):
    if link.scheme:
        return True
    target = (page.parent / unquote(link.path)).resolve() if link.path else page
    return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_image_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `local` writer's rules\n```sh\n# comment [a](in-code.md)\n```\n"
        "[a](#the-local-writers-rules) [b](https://example.com) [c](gone.md) ![d](gone.png) [e](page.md#comment)\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "page.md#comment"]
