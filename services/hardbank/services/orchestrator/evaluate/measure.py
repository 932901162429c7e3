"""The stages that measure a solver: check the bank, wait for an offset, and ask what is due then."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Set
from contextlib import suppress
from functools import partial

from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.services.orchestrator.campaign import entries, lifecycle, sources
from hardbank.services.orchestrator.campaign.causes import most_common
from hardbank.services.orchestrator.campaign.feeder import SHARD_SIZE, Feeder
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.evaluate import events, plans
from hardbank.services.orchestrator.evaluate.admission import open_intake
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.batching import MESSAGE_BUDGET
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.trials import blank_trial, was_given_up
from hardbank.shared.domain.verdicts import decided
from hardbank.shared.rpc.paging import pages
from hardbank.v1.agent_gate_pb2 import Shard
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.evaluation_pb2 import PlanEntry
from hardbank.v1.question_pb2 import Question
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ERROR, VERDICT_KIND_NOT_GATED, VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import ListTrialsRequest

_CLOCK_SECONDS = 30  # The wall clock is read again this often, since the machine may have slept.
_LATE_SECONDS = 300

Done = set[tuple[int, int, str]]


async def check(work: Work) -> Event:
    """Enters the questions that the plan covers and those that no plan could, or else just the sample's."""
    campaign, spec = work.campaign, work.campaign.evaluate
    intake, scenarios = await open_intake(work.peers, campaign), plans.Scenarios(spec.plan)
    planned = set(campaign.evaluation.scenario_sizes)
    sampled, positions = set(campaign.evaluation.sample.positions), itertools.count()

    async def take(question: Question) -> Entry | None:
        if sampled and next(positions) not in sampled:
            if grading_error(question):
                intake.take(question)  # For the warning.
            return None
        if not ((within := scenarios.of(question) & planned) or grading_error(question)):
            return None
        entry = intake.take(question)
        if entry.verdict.kind == VERDICT_KIND_UNDECIDED:
            reason = f"It is row {question.row} of the bank, and is evaluated in: {', '.join(sorted(within))}."
            entry.verdict.CopyFrom(decided(VERDICT_KIND_NOT_GATED, reason))
        return entry

    await entries.from_bank(work, take)
    covers = "The sample holds" if sampled else "The plan covers"
    work.note.say(f"{covers} {names.counted(len(intake.to_ask), 'question')} that can be graded.")
    return partial(events.checked, warnings=intake.warnings())


async def wait(work: Work) -> Event:
    due = work.campaign.evaluation.due_time
    while (left := due.ToNanoseconds() / 1e9 - time.time()) > 0 and not work.stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(work.stopping.wait(), min(left, _CLOCK_SECONDS))
    if work.stopping.is_set():
        work.note.say(f"The wait for {due.ToJsonString()} was stopped.")
        return lifecycle.stop_if_asked
    work.note.say(f"The offset of {_offset(work.campaign):,} s came due at {due.ToJsonString()}.", late_seconds=-left)
    late = ["Some of the plan was asked more than five minutes late."] if -left > _LATE_SECONDS else []
    return partial(events.due, warnings=late)


async def ask(work: Work) -> Event:
    campaign, offset = work.campaign, _offset(work.campaign)
    due = {at: entry for at, entry in enumerate(campaign.evaluate.plan.entries) if entry.offset_seconds == offset}
    listing = pages(
        work.peers.verdict_store.ListTrials,
        ListTrialsRequest(campaign_id=campaign.campaign_id, first_plan_entry=min(due)),
    )
    done = {(trial.plan_entry, trial.repeat, trial.question_id) async for page in listing for trial in page.trials}
    planned = sum(campaign.evaluation.scenario_sizes[entry.scenario] * entry.count for entry in due.values())
    work.progress.total = planned - len(done)
    await Feeder(work).feed(_shards(work, due, done))
    work.note.say(f"At the offset of {offset:,} s, {len(done) + work.progress.done:,} of {planned:,} trials are done.")
    if work.stopping.is_set():
        return lifecycle.stop_if_asked
    now = Timestamp()
    now.GetCurrentTime()
    return partial(events.asked, now=now, warnings=await _failures(work, due))


async def _failures(work: Work, due: dict[int, PlanEntry]) -> list[str]:
    if not (await sources.tally(work.peers, work.campaign)).calls.attempts_failed:
        return []
    request = ListTrialsRequest(campaign_id=work.campaign.campaign_id, first_plan_entry=min(due))
    trials = (trial async for page in pages(work.peers.verdict_store.ListTrials, request) for trial in page.trials)
    errors = [trial async for trial in trials if trial.outcome == OUTCOME_ERROR and trial.plan_entry in due]
    causes = [trial.detail for trial in errors if not was_given_up(trial)]
    warnings = [f"Calls failed in {names.counted(len(causes), 'attempt')}.{most_common(causes)}"] if causes else []
    if given_up := [trial.detail for trial in errors if was_given_up(trial)]:
        warnings.append(
            f"The solver stopped answering, so {names.counted(len(given_up), 'attempt')} got no further call. "
            f"They count against availability, and not against the pass rate.{most_common(given_up)}"
        )
    return warnings


async def ask_some(work: Work, question_ids: Set[str]) -> tuple[dict[str, str], float]:
    """Asks what is due of these questions. Gives each error by question, and how many times that the plan is."""
    campaign, offset = work.campaign, _offset(work.campaign)
    plan, request = campaign.evaluate.plan.entries, ListTrialsRequest(campaign_id=campaign.campaign_id)

    async def trials() -> list[Trial]:
        listing = pages(work.peers.verdict_store.ListTrials, request)
        return [trial async for page in listing for trial in page.trials if trial.question_id in question_ids]

    due = {at: entry for at, entry in enumerate(plan) if entry.offset_seconds == offset}
    done = {(trial.plan_entry, trial.repeat, trial.question_id) for trial in await trials()}
    await Feeder(work).feed(_shards(work, due, done, question_ids))
    sizes = [(campaign.evaluation.scenario_sizes[each.scenario] * each.count, each.offset_seconds) for each in plan]
    failed = {trial.question_id: trial.detail for trial in await trials() if trial.outcome == OUTCOME_ERROR}
    return failed, sum(size for size, _ in sizes) / (sum(size for size, when in sizes if when <= offset) or 1)


def _offset(campaign: Campaign) -> int:
    return plans.offsets(campaign.evaluate.plan)[campaign.evaluation.offsets_done]


async def _shards(
    work: Work, due: dict[int, PlanEntry], done: Done, only: Set[str] = frozenset()
) -> AsyncIterator[Shard]:
    shard, weight = sources.shard(work.campaign), 0
    async for entry, trial in _trials(work, due):
        if (trial.plan_entry, trial.repeat, trial.question_id) in done or (only and trial.question_id not in only):
            continue
        shard.entries.append(entry)
        shard.trials.append(trial)
        weight += entry.ByteSize()
        if len(shard.entries) == SHARD_SIZE or weight >= MESSAGE_BUDGET:
            yield shard
            shard, weight = sources.shard(work.campaign), 0
    if shard.entries:
        yield shard


async def _trials(work: Work, due: dict[int, PlanEntry]) -> AsyncIterator[tuple[Entry, Trial]]:
    """One pass over the bank for each repeat, so that a short outage does not take all of one question's."""
    scenarios = plans.Scenarios(work.campaign.evaluate.plan)
    places = {position: at for at, position in enumerate(work.campaign.evaluation.sample.positions)}
    for repeat in range(1, max(planned.count for planned in due.values()) + 1):
        async for some in sources.to_ask(work.peers, work.campaign, VERDICT_KIND_NOT_GATED):
            for entry in some:
                within = scenarios.of(entry.question)
                for at, planned in due.items():
                    if planned.scenario in within and repeat <= planned.count:
                        trial = blank_trial(entry)
                        trial.plan_entry, trial.repeat, trial.scenario = at, repeat, planned.scenario
                        trial.sample_place = places.get(entry.position, 0)
                        yield entry, trial
