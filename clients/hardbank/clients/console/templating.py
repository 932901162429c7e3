"""The templates, and all that they can use."""

import hashlib
import json
from functools import cache
from pathlib import Path

import jinja2

from hardbank.clients.console import links, wording
from hardbank.clients.outputs import period_wording
from hardbank.clients.outputs import wording as report_wording
from hardbank.shared import campaigns, event_names, names, questions, reviews

STATIC = Path(__file__).parent / "static"


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        percent=report_wording.percent,
        counted=names.counted,
        sentence=wording.sentence,
        clock=wording.clock,
        from_now=wording.from_now,
        pretty=lambda text: json.dumps(json.loads(text), ensure_ascii=False, indent=2),
    )
    environment.globals.update(
        link=links.link,
        here=links.here,
        static=_static,
        words=wording,
        figures=report_wording,
        periods=period_wording,
        names=names,
        review_names=reviews,
        event_names=event_names,
        states=campaigns,
        LETTERS=questions.LETTERS,
    )
    return environment


@cache
def _static(name: str) -> str:
    return links.link("static", name, v=hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:8])
