"""The templates, and all that they can use."""

import hashlib
import json
from functools import cache
from pathlib import Path

import jinja2

from hardbank.clients.console import labels
from hardbank.clients.console.web import links, live
from hardbank.clients.presentation import calibrations, period_text, pilots
from hardbank.clients.presentation import labels as figures
from hardbank.shared import limits, names, wording
from hardbank.shared.domain import campaigns, event_names, images, lineage, periods, questions, reviews, shortcuts

STATIC = Path(__file__).parent / "static"
SHARED_STATIC = Path(calibrations.__file__).parent / "templates" / "static"  # report.html holds these too.


@cache
def templates() -> jinja2.Environment:
    shared = jinja2.PrefixLoader({"shared": jinja2.PackageLoader("hardbank.clients.presentation")})
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), shared]),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        percent=figures.percent,
        counted=names.counted,
        sentence=labels.sentence,
        reworded=wording.reworded,
        clock=labels.clock,
        version=live.version,
        from_now=labels.from_now,
        pretty=lambda text: json.dumps(json.loads(text), ensure_ascii=False, indent=2),
    )
    environment.globals.update(
        calibrations.TEMPLATE_GLOBALS,
        link=links.link,
        here=links.here,
        static=_static,
        words=labels,
        figures=figures,
        periods=period_text,
        pilots=pilots,
        names=names,
        images=images,
        lineage=lineage,
        review_names=reviews,
        event_names=event_names,
        states=campaigns,
        period_rules=periods,
        SHORTCUTS=shortcuts.DESCRIPTIONS,
        MAX_CLIP_SECONDS=limits.MAX_CLIP_SECONDS,
        LETTERS=questions.LETTERS,
    )
    return environment


@cache
def _static(name: str) -> str:
    file = STATIC / name if (STATIC / name).exists() else SHARED_STATIC / name
    return links.link("static", name, v=hashlib.sha256(file.read_bytes()).hexdigest()[:8])
