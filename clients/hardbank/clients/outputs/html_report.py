"""report.html: the report for people, in one file that loads nothing else."""

from hardbank.clients.outputs import wording
from hardbank.clients.outputs.documents import report_document
from hardbank.v1.report_pb2 import Report


def render(report: Report) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    facts = report_document(report)
    return environment.get_template("report.html").render(
        panel=tuple(("Panel", each) for each in facts["provenance"]["panel"]),
        report=report,
        rounds=list(enumerate(report.rounds, 1)),
        facts=facts,
        words=wording,
    )
