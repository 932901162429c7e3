"""The stages of a calibration: check the bank, and then ask every model and store what the answers show."""

from functools import partial

from hardbank.services.orchestrator.calibrate import panel, suspects
from hardbank.services.orchestrator.calibrate.admission import open_intake
from hardbank.services.orchestrator.campaign import entries, lifecycle, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.domain.verdicts import decided
from hardbank.v1.campaign_pb2 import STAGE_CALIBRATE, Campaign
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import VERDICT_KIND_NOT_GATED, VERDICT_KIND_UNDECIDED, Entry


async def check(work: Work) -> Event:
    intake = await open_intake(work.peers, work.campaign)

    async def take(question: Question) -> Entry:
        entry = intake.take(question)
        if entry.verdict.kind == VERDICT_KIND_UNDECIDED:
            reason = f"It is row {question.row} of the bank, and is put to every model."
            entry.verdict.CopyFrom(decided(VERDICT_KIND_NOT_GATED, reason))
        return entry

    await entries.from_bank(work, take)
    work.note.say(f"The bank has {names.counted(len(intake.to_ask), 'question')} that can be graded.")
    return partial(_checked, warnings=intake.warnings())


async def calibrate(work: Work) -> Event:
    everything = await sources.entries(work.peers, work.campaign)
    if (found := await panel.calibrate(work, everything)) is None:
        return lifecycle.stop_if_asked
    warnings = list(found.calibration.warnings)
    if wanted := work.campaign.calibrate.review:
        warnings += await suspects.send_to_review(work, found, wanted)
    return partial(_calibrated, warnings=warnings)


def _checked(campaign: Campaign, warnings: list[str]) -> None:
    lifecycle.warn(campaign, *warnings)
    lifecycle.go_to(campaign, 1, STAGE_CALIBRATE)


def _calibrated(campaign: Campaign, warnings: list[str]) -> None:
    lifecycle.warn(campaign, *warnings)
    campaign.ClearField("progress")
    lifecycle.complete(campaign, "Every model was asked every question.")
