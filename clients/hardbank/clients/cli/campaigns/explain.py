"""`hardbank explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.clients.sdk import Explanation


def explain(
    common: options.Common,
    campaign: options.CampaignId,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="A question's id.")],
) -> None:
    """Show how one question got its verdict, from the audit trail."""
    from hardbank.shared.documents.campaigns import explanation_document

    with common.client() as client:
        explanation = client.explain(campaign, question)
    if common.json:
        terminal.out_json(
            explanation_document(explanation.trace_id, explanation.entry, explanation.earlier, explanation.decisions)
        )
    else:
        _print_explanation(explanation)


def _print_explanation(explanation: "Explanation") -> None:
    from hardbank.shared import names

    question, verdict = explanation.entry.question, explanation.entry.verdict
    terminal.out(f"{question.question_id}: {question.question}")
    terminal.print_options(question.options, question.answer)
    if verdict.HasField("mirror"):
        terminal.out(f"\nIts mirror: {verdict.mirror.question}")
        terminal.print_options(verdict.mirror.options, verdict.mirror.answer)
    for old in {each.edits: each for each in explanation.earlier if each.edits < explanation.entry.edits}.values():
        terminal.out(f"\nVersion {old.edits + 1}, before a reviewer modified it: {old.question.question}")
        terminal.print_options(old.question.options, old.question.answer)
    terminal.out(
        "\nWhat happened:" if explanation.evaluated else f"\nWhat happened in round {explanation.entry.round}:"
    )
    own = [decision for decision in explanation.decisions if decision.question_id]
    terminal.table(
        [(f"{step}.", each.service, each.summary) for step, each in enumerate(own, 1)], numeric=[0], indent="  "
    )
    if not explanation.decisions:
        terminal.out("  Its audit trail has been pruned.")
    fate = "It is in the final bank." if verdict.kept else "It is not in the final bank."
    terminal.out("" if explanation.evaluated else f"\nVerdict: {names.VERDICTS[verdict.kind]}. {verdict.reason} {fate}")
    terminal.out(f"Trace: {explanation.trace_id}")
