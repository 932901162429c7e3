"""Lets a campaign go on after an upgrade of hardbank has changed a built-in prompt or rule, and so a fingerprint.

The campaign takes the new fingerprint only when a stage needs that model again. What held for the old one alone is
then asked afresh.
"""

import copy
from collections.abc import Awaitable, Callable
from functools import partial

from hardbank.services.orchestrator.calibrate import admission as calibration_admission
from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.evaluate import events
from hardbank.services.orchestrator.evaluate.admission import describe_solver
from hardbank.services.orchestrator.harden import participants
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.config.profiles import require_unchanged
from hardbank.shared.domain.campaigns import is_calibrated, kind_of, models_of
from hardbank.shared.domain.verdicts import decided
from hardbank.shared.errors import UnavailableError
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import campaign_pb2, verdict_pb2
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import ModelInfo, Preflight
from hardbank.v1.verdict_pb2 import Entry, Verdict
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest, RecordRequest, ReviseEntriesRequest, Revision

_ROLES_AT = {
    campaign_pb2.STAGE_TRANSCRIBE: ("transcriber",),
    campaign_pb2.STAGE_CAPTION: ("captioner",),
    campaign_pb2.STAGE_REFILL: ("writer",),
    campaign_pb2.STAGE_CALIBRATE: ("solver",),
    campaign_pb2.STAGE_GATES: ("solver", "checker", "writer"),
    campaign_pb2.STAGE_PUBLISH: ("holdout",),
    campaign_pb2.STAGE_ASK: ("solver",),
}
DESCRIBE: dict[str, Callable[[Peers, Campaign, Preflight | None], Awaitable[object]]] = {
    "harden": participants.describe,
    "evaluate": describe_solver,
    "calibrate": calibration_admission.describe,
}
_EFFECTS = {
    "solver": "Every question goes through the gates again, and what is now sent differently is asked afresh.",
    "checker": "Its earlier answers no longer count, and every key is checked afresh.",
    "holdout": "Its earlier answers no longer count, and it is measured afresh.",
    "captioner": "Every clip is captioned afresh.",
    "writer": "Finished refills and verdicts stand. Any other draft or mirror is written afresh.",
}
_PUBLISHED = ("output_bank", "findings", "holdout_result")
_OUTDATED = {"solver": (*_PUBLISHED, "round_accuracy"), "checker": _PUBLISHED, "holdout": ("holdout_result",)}
_NEVER_GATED = (
    verdict_pb2.VERDICT_KIND_UNDECIDED,
    verdict_pb2.VERDICT_KIND_INVALID,
    verdict_pb2.VERDICT_KIND_NOT_GATED,
    verdict_pb2.VERDICT_KIND_LOW_CONFIDENCE,
)


def upgraded(stored: Campaign, asked: Campaign) -> Campaign:
    """A copy of `stored` with the fingerprints of `asked`, wherever only an upgrade tells the two apart."""
    result = copy.copy(stored)
    for old, new in zip(models_of(result), models_of(asked), strict=False):
        if old.fingerprint in new.earlier_fingerprints:
            old.fingerprint = new.fingerprint
    return result


async def run(work: Work) -> Event:
    """Runs in place of a stage that met another fingerprint. Raises MODEL_CHANGED if the user made the change."""
    campaign, now = work.campaign, copy.copy(work.campaign)
    await DESCRIBE[kind_of(campaign)](work.peers, now, None)
    changed = _changed(campaign, now)
    if not changed:
        raise UnavailableError("the replicas disagree on a model's fingerprint. Give them one version and one config")
    for role, old, new in changed:
        if old.fingerprint not in new.earlier_fingerprints:
            require_unchanged(role, old.fingerprint, new.fingerprint)
    warnings = [
        f"An upgrade of hardbank changed the built-in prompts or rules of the {role}, {old.name} "
        f"(fingerprint {old.fingerprint[:8]}, now {new.fingerprint[:8]}). {_EFFECTS[role]}"
        for role, old, new in changed
    ]
    if campaign.HasField("evaluate"):
        await work.peers.verdict_store.Record(RecordRequest(restarted_campaign_ids=[campaign.campaign_id]))
    elif campaign.HasField("harden") and any(role in ("solver", "checker") for role, _, _ in changed):
        count = await _reopen_verdicts(work)
        warnings.append(f"Since the upgrade, {names.counted(count, 'question')} had to go through the gates.")
    work.note.say(" ".join(warnings))
    return partial(_adopt, now=now, warnings=warnings)


def _changed(campaign: Campaign, now: Campaign) -> list[tuple[str, ModelInfo, ModelInfo]]:
    """The role, old description and new one of each changed model that the campaign's stage calls."""
    models = []
    for role in _ROLES_AT[campaign.checkpoint.stage]:
        models.append((role, getattr(campaign, role), getattr(now, role)))
        if others := {"solver": "panel", "holdout": "more_holdouts"}.get(role):
            models += [(role, *pair) for pair in zip(getattr(campaign, others), getattr(now, others), strict=True)]
    return [(role, old, new) for role, old, new in models if old.fingerprint != new.fingerprint]


def _adopt(campaign: Campaign, now: Campaign, warnings: list[str]) -> None:
    regated = False
    for role, old, new in _changed(campaign, now):
        old.fingerprint, old.settings_json = new.fingerprint, new.settings_json  # The preflight's findings stay.
        for result in _OUTDATED.get(role, ()):
            campaign.ClearField(result)  # type: ignore[arg-type]
        regated = regated or role in ("solver", "checker")
    if regated and is_calibrated(campaign):  # The panel's findings went with the verdicts.
        lifecycle.go_to(campaign, campaign.checkpoint.round, campaign_pb2.STAGE_CALIBRATE)
    if campaign.HasField("evaluate"):
        campaign.evaluation.offsets_done = 0
        events.checked(campaign, warnings)
    else:
        lifecycle.warn(campaign, *warnings)


async def _reopen_verdicts(work: Work) -> int:
    """Sends what the gates decided back to them, and counts the open questions. It is safe to repeat."""
    store, campaign_id, count = work.peers.verdict_store, work.campaign.campaign_id, 0
    async for page in pages(store.ListEntries, ListEntriesRequest(campaign_id=campaign_id)):
        revisions = []
        for entry in page.entries:
            verdict = _reopened(work.campaign, entry)
            count += verdict.kind == verdict_pb2.VERDICT_KIND_UNDECIDED
            if verdict != entry.verdict:
                revisions.append(Revision(before=entry, after=entry))
                revisions[-1].after.verdict.CopyFrom(verdict)
        for chunk in chunks(revisions):
            await store.ReviseEntries(ReviseEntriesRequest(campaign_id=campaign_id, revisions=chunk))
    return count


def _reopened(campaign: Campaign, entry: Entry) -> Verdict:
    """An entry's verdict without all that the solvers and the checker put into it."""
    kind = entry.verdict.kind
    if kind == verdict_pb2.VERDICT_KIND_REJECTED:  # A person's decision stands.
        return decided(kind, entry.verdict.reason)
    held_draft = entry.critique.result == verdict_pb2.CRITIQUE_RESULT_NEEDS_REVIEW and not entry.review_ids
    recorded = any(solver.predictions_id for solver in (campaign.solver, *campaign.panel))
    cannot_be_asked = recorded and entry.edits and kind == verdict_pb2.VERDICT_KIND_UNANSWERED
    if kind in _NEVER_GATED or held_draft or cannot_be_asked:
        return entry.verdict
    return decided(verdict_pb2.VERDICT_KIND_UNDECIDED, "An upgrade of hardbank sent it back to the gates.")
