"""report.html: the report for people, in one file that loads nothing else."""

from functools import cache
from typing import TYPE_CHECKING

from hardbank.clients.presentation import labels
from hardbank.shared.documents.campaigns import report_document
from hardbank.v1.report_pb2 import Report

if TYPE_CHECKING:
    import jinja2


def render(report: Report) -> str:
    facts = report_document(report)
    return _template().render(
        panel=tuple(("Panel", each) for each in facts["provenance"]["panel"]),
        report=report,
        rounds=list(enumerate(report.rounds, 1)),
        facts=facts,
        words=labels,
    )


@cache
def _template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Optimizing takes longer than a rendering does.
    )
    environment.filters["number"] = "{:,}".format
    return environment.get_template("report.html")
