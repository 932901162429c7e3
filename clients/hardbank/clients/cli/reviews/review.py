"""`hardbank review`."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

app = options.App("List, read and decide the questions that need a person.")

_EDIT = "Changes, for --action modify"

ReviewId = Annotated[str, typer.Argument(metavar="ID", help="A review's id.")]
OfCampaign = Annotated[str, typer.Option(metavar="ID", help="Only this campaign's, or the 'latest' one's.")]
OfUrgency = Annotated[str | None, typer.Option(metavar="normal|high|critical", help="Only those of this urgency.")]
OfPurpose = Annotated[str | None, typer.Option(metavar="hold|flag|audit", help="Only those with this purpose.")]
Reviewer = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Your name, where no token gives it (HARDBANK_REVIEWER). Default: your login."),
]


@app.command("list")
def list_reviews(
    common: options.Common,
    campaign: OfCampaign = "",
    question: Annotated[str, typer.Option(metavar="ID", help="Only those about this question.")] = "",
    urgency: OfUrgency = None,
    purpose: OfPurpose = None,
    state: Annotated[str, typer.Option(metavar="open|decided|withdrawn|all", help="Which to list.")] = "open",
    overdue: Annotated[bool, typer.Option("--overdue", help="Only those past their deadline.")] = False,
) -> None:
    """List the open requests, the most urgent first."""
    from hardbank.clients.cli.reviews.display import print_list

    with common.client() as client:
        found = client.reviews.list(
            campaign_id=_known_campaign(client, campaign),
            question_id=question,
            state=None if state == "all" else state,
            purpose=purpose,
            urgency=urgency,
            overdue=overdue,
            by_decision=state == "decided",
        )
        print_list(client, list(found), as_json=common.json)


@app.command()
def show(
    common: options.Common,
    review_id: ReviewId,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the question's images to this folder.")
    ] = None,
) -> None:
    """Show a request: the question, its mirror, the evidence, the critique and any decision."""
    from hardbank.clients.cli.reviews.display import print_review, save_images
    from hardbank.clients.presentation.calibrations import picks_under_review

    with common.client() as client:
        review = client.reviews.get(review_id)
        picks = picks_under_review(client.stubs.verdict_store, review) if review.HasField("decision") else None
        print_review(review, as_json=common.json, picks=picks)
        if images:
            for line in save_images(client, review.entry.question, images):
                terminal.err(line)
        elif review.entry.question.images and not common.json:
            terminal.out("\nThe question has images. To see them, add --images DIR, or use `hardbank console`.")


@app.command()
def complete(
    common: options.Common,
    review_id: ReviewId,
    action: Annotated[str, typer.Option(metavar="approve|reject|modify", help="Your decision.")],
    notes: Annotated[str, typer.Option(metavar="TEXT", help="Why.")] = "",
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="New wording.", rich_help_panel=_EDIT)] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="LETTER=TEXT", help="A new text for an option. No text drops it.", rich_help_panel=_EDIT),
    ] = None,
    answer: Annotated[
        str | None, typer.Option(metavar="KEY", help="The right option's letter or text.", rich_help_panel=_EDIT)
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", help="A bank file with just the new version.", rich_help_panel=_EDIT),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", envvar="HARDBANK_ENCODING", help="Of --file, unless it is Unicode.", rich_help_panel=_EDIT
        ),
    ] = None,
    reviewer: Reviewer = None,
) -> None:
    """Decide a request. With no server this calls no model: run the campaign's command again to finish it."""
    from hardbank.clients.cli.reviews.decisions import Edit
    from hardbank.clients.cli.reviews.display import print_decided, say_what_follows

    edit = Edit(question, option or [], answer, file, encoding)
    edit.require_fit(action)
    with common.client(encoding) as client:
        new = edit.applied(client.reviews.get(review_id).entry.question) if edit.given else None
        review = client.reviews.complete(review_id, action, notes=notes, question=new, reviewer=reviewer)
        print_decided(review, as_json=common.json)
        say_what_follows(client, [review])


@app.command()
def step(
    where: options.Where,
    campaign: OfCampaign = "",
    urgency: OfUrgency = None,
    purpose: OfPurpose = None,
    reviewer: Reviewer = None,
) -> None:
    """Step through the queue, deciding one request after another."""
    from hardbank.clients.cli.reviews.decisions import step_through

    with where.client() as client:
        within = _known_campaign(client, campaign)
        step_through(
            client, partial(client.reviews.list, campaign_id=within, purpose=purpose, urgency=urgency), reviewer
        )


@app.command()
def request(
    common: options.Common,
    campaign: options.CampaignId,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="A question's id.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why a person should look.")],
    urgency: Annotated[str, typer.Option(metavar="normal|high|critical", help="How soon.")] = "normal",
    audit: Annotated[bool, typer.Option("--audit", help="Only count the decision, and change no verdict.")] = False,
) -> None:
    """Ask a person to look at a campaign's question."""
    from hardbank.clients.cli.reviews.display import print_review

    with common.client() as client:
        purpose = "audit" if audit else "flag"
        review = client.reviews.request(question, reason, campaign_id=campaign, urgency=urgency, purpose=purpose)
    print_review(review, as_json=common.json)


@app.command()
def claim(
    common: options.Common,
    review_id: ReviewId,
    minutes: Annotated[int | None, typer.Option(metavar="N", min=1, max=1440, help="Default 15.")] = None,
    release: Annotated[bool, typer.Option("--release", help="Give your claim up instead.")] = False,
    reviewer: Reviewer = None,
) -> None:
    """Keep other reviewers off a request for a time."""
    from hardbank.clients.cli.reviews.display import standing
    from hardbank.shared.documents.reviews import review_document

    with common.client() as client:
        if release:
            review = client.reviews.release(review_id, reviewer=reviewer)
        else:
            duration = timedelta(minutes=minutes) if minutes else None
            review = client.reviews.claim(review_id, duration=duration, reviewer=reviewer)
    common.done(f"Review {review_id} is {standing(review)}.", review_document(review))


def _known_campaign(client: "Client", given: str) -> str:
    """The campaign's id, looked up so that a mistyped one does not look like an empty queue."""
    return client.campaign(given).campaign_id if given else ""
