"""Review requests at the terminal."""

import textwrap
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.clients.banks.versions import corrected_by
from hardbank.clients.cli import terminal
from hardbank.clients.cli.calibrations import print_picks
from hardbank.clients.cli.campaigns.following import command_line
from hardbank.clients.presentation.calibrations import Picks, StoredCalibration
from hardbank.clients.sdk import Client
from hardbank.shared import names
from hardbank.shared.documents.calibrations import item_document
from hardbank.shared.documents.reviews import full_review_document, review_document
from hardbank.shared.domain import images, reviews
from hardbank.shared.domain.lineage import label
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import Review
from hardbank.v1.verdict_pb2 import Critique

_REASON_WIDTH = 70
_WITHHELD = "Shown after you answer, in `review step`"


def print_list(client: Client, found: Sequence[Review], *, as_json: bool) -> None:
    if as_json:
        terminal.out_json([review_document(review) for review in found])
    elif found:
        # A calibration's reasons name the key and the models' pick, and a reviewer answers before seeing those.
        campaigns = {each.campaign_id for each in found if each.campaign_id}
        calibrated = {each for each in campaigns if StoredCalibration.find(client.stubs.verdict_store, each)}
        rows = [
            (
                each.review_id,
                reviews.URGENCIES[each.urgency],
                reviews.PURPOSES[each.purpose],
                _when(each.due_time),
                standing(each, briefly=True),
                each.entry.question.question_id,
                _WITHHELD if each.campaign_id in calibrated and not each.HasField("decision") else _short(each.reason),
            )
            for each in found
        ]
        terminal.table([("Review", "Urgency", "Purpose", "Due (UTC)", "State", "Question", "Reason"), *rows])
    else:
        terminal.err("There are no such review requests.")


def print_review(review: Review, *, as_json: bool = False, picks: Picks | None = None) -> None:
    if as_json:
        terminal.out_json(full_review_document(review))
        return
    entry, question = review.entry, review.entry.question
    terminal.out(f"Review {review.review_id} is {standing(review)}.")
    facts = {
        "Reason": review.reason,
        "Urgency": reviews.URGENCIES[review.urgency],
        "Purpose": reviews.PURPOSES[review.purpose],
        "Due (UTC)": _when(review.due_time),
        "Campaign": review.campaign_id,
        "Video": question.video_id,
        "Asked by": review.requested_by,
        "Edited by": review.edited_by,
    }
    terminal.table([fact for fact in facts.items() if fact[1]])
    terminal.print_passage(question.passage)
    terminal.out(f"\n{question.question_id}: {question.question}")
    _print_choices(question.options, question.answer, entry.verdict.pick)
    if review.HasField("mirror"):
        terminal.out(f"\nIts mirror: {review.mirror.question}")
        _print_choices(review.mirror.options, review.mirror.answer, entry.verdict.mirror_pick)
    print_evidence(question)
    if picks:
        print_picks(item_document(picks.item, picks.models))
    if entry.HasField("critique"):
        _print_critique(entry.critique)
    if review.HasField("decision"):
        terminal.out(f"\n{_when(review.decision.create_time)} UTC: {reviews.describe_decision(review.decision)}")
    if review.decision.HasField("question"):
        terminal.out(f"The new version: {review.decision.question.question}")
        terminal.print_options(review.decision.question.options, review.decision.question.answer)


def print_evidence(question: Question) -> None:
    if question.evidence:
        terminal.out("\nEvidence:")
        terminal.table([(f"{part.start:g} to {part.end:g} s", part.text) for part in question.evidence], indent="  ")


def print_decided(review: Review, *, as_json: bool = False) -> None:
    if as_json:
        terminal.out_json(full_review_document(review))
    else:
        terminal.out(f"Review {review.review_id} is {standing(review)}.")


def say_what_follows(client: Client, decided: Sequence[Review]) -> None:
    faulted = {label(bank) for review in decided if (bank := corrected_by(client, review))}
    for name in sorted(faulted):
        terminal.err(f"{name} stays as it is. To publish a corrected version: {command_line('bank', 'correct', name)}")
    held = {review.campaign_id for review in decided if review.purpose == pb.REVIEW_PURPOSE_HOLD}
    for campaign_id in sorted(held):
        if left := client.reviews.counts(campaign_id)["hold"]["open"]:
            terminal.err(f"Campaign {campaign_id} waits for {names.counted(left, 'more decision')}.")
        else:
            terminal.err(
                f"Campaign {campaign_id} has all its decisions, and a server goes on with it by itself.\n"
                "To finish it and write its files, run the same command again, or with no server: "
                + command_line("campaign", "resume", campaign_id)
            )


def standing(review: Review, *, briefly: bool = False) -> str:
    if review.state == pb.REVIEW_STATE_DECIDED:
        return f"{reviews.DONE[review.decision.action]} by {review.decision.reviewer}"
    state = "overdue" if review.overdue else reviews.STATES[review.state]
    if not review.claimed_by:
        return state
    until = "" if briefly else f" until {_when(review.claim_expire_time)} UTC"
    return f"{state}, claimed by {review.claimed_by}{until}"


def _print_choices(options: Sequence[str], key: str, pick: str) -> None:
    terminal.print_options(options, key)
    if pick:
        terminal.out(f'  The solver picked "{pick}".')


def _print_critique(critique: Critique) -> None:
    terminal.out(f"\nCritique of draft {critique.tries}:")
    rows = [(each.module, f"{each.score:.2f}", each.checked_by, "; ".join(each.problems)) for each in critique.modules]
    terminal.table(rows, indent="  ")


def _short(reason: str) -> str:
    return textwrap.shorten(reason, _REASON_WIDTH, placeholder="...").lstrip(".") or reason[:_REASON_WIDTH]


def _when(time: Timestamp) -> str:
    return f"{time.ToDatetime():%Y-%m-%d %H:%M}" if time.seconds else ""


def save_images(client: Client, question: Question, folder: Path) -> list[str]:
    """Writes them for a viewer to open, as a terminal cannot show them. Gives a line on each."""
    lines = []
    for number, image in enumerate(question.images, 1):
        if not image.sha256:
            lines.append(f"<image {number}> cannot be shown: {image.problem}")
            continue
        file = folder / PurePosixPath(images.reference(image)).name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file.write_bytes(client.image(image))
        except OSError as error:
            raise InvalidInputError(f"cannot write {file}: {error.strerror}", reason="UNWRITABLE_FILE") from error
        lines.append(f"<image {number}> is {file}")
    return lines
