"""Asks a campaign's whole panel, and stores and reads back its calibration. The statistics load on first use."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from hardbank.services.orchestrator.campaign import picks, solvers, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.calibration.stored import items_of
from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.domain.questions import LETTERS, grading_error
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.verdict_pb2 import VERDICT_KIND_INVALID, VERDICT_KIND_REJECTED, Entry
from hardbank.v1.verdict_store_pb2 import GetCalibrationRequest, GetEntryRequest, UploadCalibrationRequest

if TYPE_CHECKING:
    from hardbank.shared.calibration.answers import Answers

_PICKS = bytes.maketrans(f"{LETTERS}-".encode(), bytes([*range(len(LETTERS)), picks.NO_PICK % 256]))


@dataclass
class Calibrated:
    """A calibration, with an item for each gradable question, and that question's entry as the panel saw it."""

    calibration: Calibration
    items: Sequence[ItemCalibration]
    entries: Sequence[Entry]

    @cached_property
    def answers(self) -> "Answers":
        import numpy as np

        from hardbank.shared.calibration.answers import Answers

        models = [each.name for each in self.calibration.models]
        picked = "".join(item.picks for item in self.items).encode().translate(_PICKS)
        table = np.frombuffer(picked, np.int8).reshape(len(self.items), len(models))
        return Answers([entry.question for entry in self.entries], models, table)


async def calibrate(work: Work, entries: Sequence[Entry]) -> Calibrated | None:
    """Calibrates these entries and stores the result, or gives None when it was stopped. Safe to repeat."""
    campaign, panel = work.campaign, sources.solvers(work.campaign)
    doubtful = (entry for entry in entries if entry.verdict.kind in (VERDICT_KIND_INVALID, VERDICT_KIND_REJECTED))
    faults = {entry.question.question_id: fault for entry in doubtful if (fault := grading_error(entry.question))}
    gradable = [entry for entry in entries if entry.question.question_id not in faults]
    if (picked := await picks.collect(work, panel, gradable)) is None:
        return None
    models = solvers.distinct_names([each.info for each in panel])
    calibration, items = await asyncio.to_thread(_compute, gradable, models, picked)
    calibration.campaign_id, calibration.bank_id = campaign.campaign_id, campaign.input_bank.bank_id
    by_id = {item.question_id: item for item in items}
    for question_id, fault in faults.items():
        by_id[question_id] = ItemCalibration(question_id=question_id, reason=f"It is invalid: {fault}.")
    in_order = (by_id[entry.question.question_id] for entry in entries)
    messages = [UploadCalibrationRequest(items=chunk) for chunk in chunks(in_order)]
    await work.peers.verdict_store.UploadCalibration(
        iter([UploadCalibrationRequest(calibration=calibration), *messages])
    )
    work.note.say(
        f"{names.counted(len(gradable), 'question')} went to {names.counted(len(models), 'model')}, "
        f"of which {calibration.models[0].name} did best.",
        fingerprints=[each.info.fingerprint[:12] for each in panel],
    )
    return Calibrated(calibration, items, gradable)


async def summary(peers: Peers, campaign: Campaign) -> Calibration | None:
    response = await peers.verdict_store.GetCalibration(GetCalibrationRequest(campaign_id=campaign.campaign_id))
    return response.calibration if response.HasField("calibration") else None


async def load(peers: Peers, campaign: Campaign, entries: Sequence[Entry]) -> Calibrated | None:
    """The campaign's stored calibration, if it has one yet. `entries` are all that it has now."""
    if (calibration := await summary(peers, campaign)) is None:
        return None
    items = [item for item in await items_of(peers.verdict_store, campaign.campaign_id) if item.picks]
    by_id = {entry.question.question_id: entry for entry in entries}
    for item in items:
        if by_id[item.question_id].edits:
            request = GetEntryRequest(campaign_id=campaign.campaign_id, question_id=item.question_id)
            found = await peers.verdict_store.GetEntry(request)
            versions = (*found.earlier, found.entry)
            by_id[item.question_id] = next(each for each in versions if keyed_hash(each.question) == item.keyed_hash)
    return Calibrated(calibration, items, [by_id[item.question_id] for item in items])


def _compute(
    entries: Sequence[Entry], models: Sequence[str], picked: Sequence[picks.Picks]
) -> tuple[Calibration, list[ItemCalibration]]:
    import numpy as np

    from hardbank.shared.calibration.answers import Answers
    from hardbank.shared.calibration.calibrate import calibrate

    table = np.ascontiguousarray(np.array(picked, np.int8).T)
    return calibrate(Answers([entry.question for entry in entries], models, table))
