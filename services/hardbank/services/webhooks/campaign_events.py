"""The events that a change to a campaign amounts to.

Reasons and warnings stay out of the data: they can quote a provider's error, an address or a question.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from hardbank.services.webhooks import store
from hardbank.services.webhooks.messages import Notice
from hardbank.shared import names
from hardbank.shared.domain.campaigns import IDLE
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1 import event_pb2 as events
from hardbank.v1.campaign_pb2 import Campaign


def enqueue(connection: sa.Connection, before: Campaign, after: Campaign) -> None:
    """Stores the deliveries for a change, in the transaction that makes it."""
    store.enqueue(connection, between(before, after))


def between(before: Campaign, after: Campaign) -> Iterator[Notice]:
    """`before` is empty for a new campaign."""
    changed = before.state != after.state
    if not before.state:
        yield _notice(events.EVENT_TYPE_CAMPAIGN_STARTED, after, "started")
    elif before.state in IDLE and after.state == pb.CAMPAIGN_STATE_RUNNING:
        yield _notice(events.EVENT_TYPE_CAMPAIGN_RESUMED, after, "resumed")
    if after.rounds_finished > before.rounds_finished:
        yield from _round(after)
    if changed and after.state == pb.CAMPAIGN_STATE_PAUSED:
        cause = names.PAUSE_CAUSES.get(after.pause_cause, "")
        yield _notice(events.EVENT_TYPE_CAMPAIGN_PAUSED, after, f"paused ({cause})", pause_cause=cause)
    elif changed and after.state == pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW:
        said, facts = f"waits for {names.counted(after.pending_reviews, 'review')}", {"reviews": after.pending_reviews}
        yield _notice(events.EVENT_TYPE_CAMPAIGN_PAUSED, after, said, pause_cause="review", **facts)
    elif changed and after.state == pb.CAMPAIGN_STATE_FAILED:
        stage = names.STAGES.get(after.checkpoint.stage, "")
        yield _notice(events.EVENT_TYPE_CAMPAIGN_FAILED, after, f"failed in the {stage} stage", stage=stage)
    elif changed and after.state == pb.CAMPAIGN_STATE_COMPLETED:
        yield _notice(events.EVENT_TYPE_CAMPAIGN_COMPLETED, after, "completed", **_output(after))


def _round(campaign: Campaign) -> Iterator[Notice]:
    number, threshold = campaign.rounds_finished, campaign.harden.settings.difficulty_warn_threshold
    accuracy = campaign.round_accuracy if campaign.HasField("round_accuracy") else None
    facts = {"round": number, "accuracy": accuracy}
    yield _notice(events.EVENT_TYPE_ROUND_COMPLETED, campaign, f"finished round {number}", **facts, **_output(campaign))
    if accuracy is not None and accuracy > threshold:
        said = f"is too easy in round {number}: the solver got {accuracy:.1%} right, which is above {threshold:.0%}"
        yield _notice(events.EVENT_TYPE_DIFFICULTY_WARNING, campaign, said, **facts, threshold=threshold)


def _output(campaign: Campaign) -> dict[str, object]:
    bank = campaign.output_bank
    return {"output_bank_id": bank.bank_id, "kept": bank.question_count} if bank.bank_id else {}


def _notice(event_type: events.EventType.ValueType, campaign: Campaign, said: str, **facts: object) -> Notice:
    data = {
        "summary": f'Campaign {campaign.campaign_id} on "{campaign.input_bank.name}" {said}.',
        "campaign_id": campaign.campaign_id,
        "bank": campaign.input_bank.name,
        "run": campaign.run,
        "trace_id": campaign.trace_id,
    }
    return Notice(event_type, f"{campaign.campaign_id}/{campaign.run}/{campaign.rounds_finished}", data | facts)
