"""Comparisons as Markdown. Names and an analyst's words stay text: they can add no link, image, tag or cell."""

import re

from hardbank.clients.presentation.period_text import Block, Bullets, Heading, Table, comparison_blocks
from hardbank.v1.analysis_pb2 import Comparison

_MARKUP = re.compile(r"[\\`*_\[\]<>|#&~$@]|:(?=//)|(?<=www)\.|^[-+=](?=\D|$)")


def comparison_markdown(comparison: Comparison) -> str:
    return "\n\n".join(map(_block, comparison_blocks(comparison))).removeprefix("#") + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {_text(block.text)}"
    if isinstance(block, Bullets):
        return f"### {block.title}\n\n" + "\n".join(f"- {_text(item)}" for item in block.items)
    if isinstance(block, Table):
        header, *rows = ([_text(cell) for cell in row] for row in block.rows)
        rule = ["---", *["---:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return _text(block)


def _text(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))
