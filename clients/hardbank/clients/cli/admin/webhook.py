"""`hardbank webhook`."""

from itertools import islice
from json import loads
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.v1.webhook_pb2 import Delivery, Webhook

app = options.App("Tell other systems what happens, and read the delivery log.")


@app.command()
def add(
    common: options.Common,
    url: Annotated[str, typer.Argument(metavar="URL", help="It must match webhook_allow in the server's config.")],
    event: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Repeat for more. Default: all of campaign.started, campaign.paused, campaign.resumed, "
            "campaign.completed, campaign.failed, round.completed, difficulty.warning, review.requested, "
            "review.overdue, review.completed, comparison.completed, regression.found and reminder.",
        ),
    ] = None,
    shape: Annotated[str, typer.Option("--format", metavar="FORMAT", help="standard or slack.")] = "standard",
    description: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "",
) -> None:
    """Subscribe an address, and print the secret that its deliveries are signed with."""
    with common.client() as client:
        made = client.webhooks.add(url, events=event or (), format=shape, description=description)
    common.done(made.secret, {**_webhook(made.webhook), "secret": made.secret})
    if not common.json:
        terminal.err(f"Added {made.webhook.webhook_id}. Its receiver verifies with that secret, which is shown once.")


@app.command("list")
def list_webhooks(common: options.Common) -> None:
    """List the webhooks. An address's path is often a secret, and is not shown."""
    from hardbank.shared.domain.event_names import EVENTS

    with common.client() as client:
        found = [_webhook(webhook) for webhook in client.webhooks.list()]
    columns: options.Columns = {
        "Webhook": "webhook_id",
        "Destination": "origin",
        "Format": "format",
        "Description": "description",
        "Events": lambda each: "all" if len(each["events"]) == len(EVENTS) else ", ".join(each["events"]),
    }
    common.listing(found, columns, "There are no webhooks. Add one with: hardbank webhook add URL")


@app.command()
def remove(
    common: options.Common, webhook: Annotated[str, typer.Argument(metavar="WEBHOOK", help="A webhook's id.")]
) -> None:
    """End a subscription and its pending deliveries. Its log is kept."""
    with common.client() as client:
        client.webhooks.remove(webhook)
    common.done(f"Removed {webhook}.", {"webhook_id": webhook, "removed": True})


@app.command()
def deliveries(
    common: options.Common,
    webhook: Annotated[str, typer.Argument(metavar="[WEBHOOK]", help="Default: every webhook's.")] = "",
    state: Annotated[
        str | None, typer.Option("--state", metavar="STATE", help="pending, delivered, failed or cancelled.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="Show the newest N.")] = 100,
) -> None:
    """Show the delivery log, the newest first."""
    with common.client() as client:
        found = [_delivery(each) for each in islice(client.webhooks.deliveries(webhook, state=state), limit)]
    columns: options.Columns = {
        "Time (UTC)": terminal.short_time("created", 19),
        "Webhook": "webhook_id",
        "Event": "event",
        "State": "state",
        "Tries": lambda each: len(each["attempts"]),
        "Last error": lambda each: each["attempts"][-1]["error"] if each["attempts"] else "",
    }
    common.listing(found, columns, "There are no such deliveries.", numeric=(4,))


def _webhook(webhook: "Webhook") -> dict[str, Any]:
    from hardbank.shared.domain.event_names import EVENTS, WEBHOOK_FORMATS

    return {
        "webhook_id": webhook.webhook_id,
        "origin": webhook.origin,
        "events": [EVENTS[number] for number in webhook.event_types],
        "format": WEBHOOK_FORMATS[webhook.format],
        "description": webhook.description,
        "created": webhook.create_time.ToJsonString(),
    }


def _delivery(delivery: "Delivery") -> dict[str, Any]:
    from hardbank.shared.domain.event_names import DELIVERY_STATES, EVENTS

    return {
        "message_id": delivery.message_id,
        "webhook_id": delivery.webhook_id,
        "event": EVENTS[delivery.event_type],
        "state": DELIVERY_STATES[delivery.state],
        "created": delivery.create_time.ToJsonString(),
        "next_attempt": delivery.next_attempt_time.ToJsonString() if delivery.HasField("next_attempt_time") else None,
        "attempts": [
            {"time": each.time.ToJsonString(), "status": each.status_code or None, "error": each.error}
            for each in delivery.attempts
        ],
        "body": loads(delivery.body),
    }
