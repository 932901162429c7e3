"""What this service reads from the Orchestrator and VerdictStore."""

import asyncio
from collections.abc import Sequence

import grpc

from hardbank.services.comparison import metrics
from hardbank.shared.domain.campaigns import calibrates, is_finished
from hardbank.shared.domain.estimates import estimate
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.trials import blank_trial, type_scenario
from hardbank.shared.errors import PreconditionError
from hardbank.shared.memo import Memo
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.metrics_pb2 import Metrics
from hardbank.v1.orchestrator_pb2 import GetCampaignRequest, ListCampaignsRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, Attempt, Entry
from hardbank.v1.verdict_store_pb2 import GetEntryRequest, ListAttemptsRequest, ListEntriesRequest, ListTrialsRequest

_CAMPAIGNS_KEPT = 4


class Record:
    def __init__(self, peers: Peers) -> None:
        self.peers = peers
        self._final_trials = Memo[tuple[str, int], Sequence[Trial]](
            lambda key: self._listed_trials(key[0]), _CAMPAIGNS_KEPT
        )

    async def campaign(self, campaign_id: str) -> Campaign:
        return (await self.peers.orchestrator.GetCampaign(GetCampaignRequest(campaign_id=campaign_id))).campaign

    async def campaign_if_any(self, campaign_id: str) -> Campaign | None:
        try:
            return await self.campaign(campaign_id)
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            return None

    async def finished_periods(self, target: str) -> list[Campaign]:
        """The oldest first."""
        listing = pages(self.peers.orchestrator.ListCampaigns, ListCampaignsRequest(target=target))
        return [each async for page in listing for each in page.campaigns if is_finished(each)][::-1]

    async def trials(self, campaign: Campaign) -> Sequence[Trial]:
        if calibrates(campaign):
            message = f"campaign {campaign.campaign_id} is a calibration of a panel, and has no one solver to measure"
            raise PreconditionError(f"{message}. Its report ranks the models", reason="CALIBRATION")
        if not campaign.HasField("evaluate"):
            return await self._hardening_trials(campaign)
        if not is_finished(campaign):
            return await self._listed_trials(campaign.campaign_id)
        # After a restore, the same campaign may be measured a second time.
        return await self._final_trials.get((campaign.campaign_id, campaign.evaluation.measured_time.ToNanoseconds()))

    async def metrics(self, campaign: Campaign) -> Metrics:
        trials, evaluation = await self.trials(campaign), campaign.evaluation
        measured = await asyncio.to_thread(metrics.measure, trials, evaluation.scenario_sizes)
        if evaluation.HasField("sample") and is_finished(campaign):
            measured.estimate.CopyFrom(await asyncio.to_thread(estimate, trials, evaluation.sample))
        return measured

    async def question(self, campaign_id: str, question_id: str) -> Question:
        request = GetEntryRequest(campaign_id=campaign_id, question_id=question_id)
        return (await self.peers.verdict_store.GetEntry(request)).entry.question

    async def _listed_trials(self, campaign_id: str) -> list[Trial]:
        listing = pages(self.peers.verdict_store.ListTrials, ListTrialsRequest(campaign_id=campaign_id))
        return [trial async for page in listing for trial in page.trials]

    async def _hardening_trials(self, campaign: Campaign) -> list[Trial]:
        """The first solver's first try at each input question. Later questions were written to be missed."""
        store, campaign_id = self.peers.verdict_store, campaign.campaign_id
        attempts: dict[str, Attempt] = {}
        async for listed in pages(store.ListAttempts, ListAttemptsRequest(campaign_id=campaign_id)):
            attempts |= {
                attempt.question_id: attempt for attempt in listed.attempts if _is_first_try(attempt, campaign)
            }
        timed = not campaign.solver.predictions_id
        return [
            trial
            async for page in pages(store.ListEntries, ListEntriesRequest(campaign_id=campaign_id, through_round=1))
            for entry in page.entries
            if (trial := _as_trial(entry, attempts.get(entry.question.question_id), timed=timed)) is not None
        ]


def _is_first_try(attempt: Attempt, campaign: Campaign) -> bool:
    """Only that one has the options in the bank's order. An attempt that gave no answer is followed by a second."""
    return (attempt.solver_fingerprint, attempt.view) == (campaign.solver.fingerprint, "full") and attempt.number <= 2


def _as_trial(entry: Entry, attempt: Attempt | None, *, timed: bool) -> Trial | None:
    question = entry.question
    # After a reviewer's edit, the attempt may be at a version that is gone.
    if attempt is None or grading_error(question) or entry.edits:
        return None
    trial = blank_trial(entry)
    trial.scenario, trial.outcome, trial.detail = type_scenario(question), attempt.outcome, attempt.detail
    if attempt.outcome == OUTCOME_ANSWERED:
        trial.choice = attempt.choice
        if timed and attempt.HasField("latency"):
            trial.latency.CopyFrom(attempt.latency)
    return trial
