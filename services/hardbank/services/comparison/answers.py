"""A campaign's answers by question, beside its baseline's.

A small page reads only its own questions' trials. A filter and an export need them all, which are then read once and
kept for the next pages.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence

from hardbank.services.comparison import refusals
from hardbank.services.comparison.paired import is_edited
from hardbank.services.comparison.record import Record
from hardbank.shared.domain.campaigns import AT_WORK, is_finished
from hardbank.shared.domain.trials import is_right
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.memo import Memo
from hardbank.shared.rpc.paging import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Page, pages
from hardbank.v1 import answers_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import ListAnswersRequest, ListAnswersResponse
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, VERDICT_KIND_INVALID, Entry
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest, ListTrialsRequest

_LISTS_KEPT = 16
_TRIALS_PER_PAGE = 10_000
_CHANGES: dict[int, int] = {
    pb.ANSWER_FILTER_LOST: pb.ANSWER_CHANGE_LOST,
    pb.ANSWER_FILTER_GAINED: pb.ANSWER_CHANGE_GAINED,
}

_ByQuestion = dict[str, list[Trial]]
_Version = tuple[str, int]  # A campaign's id, and when it last changed.


def change(before: Sequence[Trial], after: Sequence[Trial]) -> pb.AnswerChange.ValueType:
    """What the paired statistics make of one question."""
    if not before:
        return pb.ANSWER_CHANGE_ADDED
    if is_edited(before[0], after[0]):
        return pb.ANSWER_CHANGE_EDITED
    old, new = _score(before), _score(after)
    if old is None or new is None:
        return pb.ANSWER_CHANGE_UNANSWERED
    return pb.ANSWER_CHANGE_SAME if new == old else pb.ANSWER_CHANGE_GAINED if new > old else pb.ANSWER_CHANGE_LOST


def _score(trials: Sequence[Trial]) -> float | None:
    answered = sum(trial.outcome == OUTCOME_ANSWERED for trial in trials)
    return sum(map(is_right, trials)) / answered if answered else None


def _passes(only: int, before: Sequence[Trial], after: Sequence[Trial]) -> bool:
    if only == pb.ANSWER_FILTER_WRONG:
        return any(trial.outcome == OUTCOME_ANSWERED and not is_right(trial) for trial in after)
    if only == pb.ANSWER_FILTER_UNANSWERED:
        return any(trial.outcome != OUTCOME_ANSWERED for trial in after)
    return change(before, after) == _CHANGES[only]


class Answers:
    def __init__(self, record: Record, baseline_of: Callable[[Campaign, str], Awaitable[Campaign | None]]) -> None:
        self._record = record
        self._baseline_of = baseline_of
        self._filtered = Memo[tuple[int, _Version, _Version | None], list[str]](self._filter, _LISTS_KEPT)
        self._whole = Memo[_Version, _ByQuestion](self._all_trials, 2)

    async def listing(self, request: ListAnswersRequest) -> ListAnswersResponse:
        if request.only not in pb.AnswerFilter.values():
            raise InvalidInputError("only must be lost, gained, wrong or unanswered", reason="BAD_SETTING")
        campaign = await self._record.campaign(request.campaign_id)
        baseline = await self._baseline_of(campaign, request.baseline_campaign_id)
        if baseline is None and request.only in _CHANGES:
            raise refusals.no_baseline(campaign)
        response = ListAnswersResponse(baseline_campaign_id=baseline.campaign_id if baseline else "")
        wanted = ListEntriesRequest(
            campaign_id=campaign.campaign_id,
            through_round=1,
            search=request.search,
            task_type=request.task_type if request.HasField("task_type") else None,
            question_ids=[request.question_id] if request.question_id else [],
        )
        request.page_size = min(request.page_size or DEFAULT_PAGE_SIZE, _questions_per_page(campaign, baseline))
        if request.only:
            against = _version(baseline) if baseline and request.only in _CHANGES else None
            ids = await self._filtered.get((request.only, _version(campaign), against))
            response.total, page, onward = len(ids), Page(request), ""
            rows = await self._entries_among(ids, wanted, page)
        else:
            wanted.page_size, wanted.page_token = request.page_size, request.page_token
            listed = await self._record.peers.verdict_store.ListEntries(wanted)
            page, onward = Page(wanted), listed.next_page_token
            rows = [(entry.position, entry) for entry in listed.entries]
        answers = await self._answers([entry for _, entry in rows], campaign, baseline)
        found, token = page.cut([(at, each) for (at, _), each in zip(rows, answers, strict=True)])
        response.questions.extend(found)
        response.next_page_token = token or onward
        return response

    async def _entries_among(self, ids: list[str], wanted: ListEntriesRequest, page: Page) -> list[tuple[int, Entry]]:
        """The page's entries and one more, each with its place in `ids`."""
        rows: list[tuple[int, Entry]] = []
        start, step = 0 if page.after is None else page.after + 1, min(page.fetch, MAX_PAGE_SIZE)
        while start < len(ids) and len(rows) < page.fetch:
            places = {each: at for at, each in enumerate(ids[start : start + step], start)}
            found = await self._entries(wanted, places.keys() & (wanted.question_ids or places))
            rows += sorted(((places[each.question.question_id], each) for each in found), key=lambda row: row[0])
            start, step = start + step, MAX_PAGE_SIZE
        return rows[: page.fetch]

    async def _answers(
        self, entries: Sequence[Entry], campaign: Campaign, baseline: Campaign | None
    ) -> list[pb.QuestionAnswers]:
        ids = [entry.question.question_id for entry in entries]
        after, before = await self._trials(campaign, ids), await self._trials(baseline, ids) if baseline else {}
        found = {}
        for question_id, entry in zip(ids, entries, strict=True):
            old, new = before.get(question_id, []), after.get(question_id, [])
            found[question_id] = pb.QuestionAnswers(
                question=entry.question,
                trials=new,
                baseline_trials=old,
                change=change(old, new) if baseline and new else pb.ANSWER_CHANGE_UNSPECIFIED,
                invalid_reason=entry.verdict.reason if entry.verdict.kind == VERDICT_KIND_INVALID else "",
            )
        if baseline:
            edited = [name for name, each in found.items() if each.change == pb.ANSWER_CHANGE_EDITED]
            for entry in await self._entries(ListEntriesRequest(campaign_id=baseline.campaign_id), edited):
                found[entry.question.question_id].baseline_question.CopyFrom(entry.question)
        return list(found.values())

    async def _entries(self, wanted: ListEntriesRequest, ids: Iterable[str]) -> list[Entry]:
        found: list[Entry] = []
        for batch in _batches(list(ids)):
            request = ListEntriesRequest()
            request.CopyFrom(wanted)
            request.question_ids[:] = batch
            async for page in pages(self._record.peers.verdict_store.ListEntries, request):
                found += page.entries
        return found

    async def _trials(self, campaign: Campaign, ids: Sequence[str]) -> _ByQuestion:
        is_export = len(ids) > DEFAULT_PAGE_SIZE + 1 and not _is_asking(campaign)
        if is_export or not campaign.HasField("evaluate"):
            return await self._whole.get(_version(campaign))
        found: list[Trial] = []
        for batch in _batches(ids):
            request = ListTrialsRequest(campaign_id=campaign.campaign_id, question_ids=batch)
            async for page in pages(self._record.peers.verdict_store.ListTrials, request):
                found += page.trials
        return _by_question(found)

    async def _all_trials(self, version: _Version) -> _ByQuestion:
        return await asyncio.to_thread(_by_question, await self._record.trials(await self._record.campaign(version[0])))

    async def _filter(self, key: tuple[int, _Version, _Version | None]) -> list[str]:
        only, campaign, baseline = key
        after, before = await self._all_trials(campaign), await self._all_trials(baseline) if baseline else {}
        passing = (name for name, trials in after.items() if _passes(only, before.get(name, ()), trials))
        return await asyncio.to_thread(lambda: sorted(passing, key=lambda name: (len(name), name)))


def _version(campaign: Campaign) -> _Version:
    """While a campaign asks, any moment can bring a new trial."""
    return campaign.campaign_id, time.time_ns() if _is_asking(campaign) else campaign.update_time.ToNanoseconds()


def _is_asking(campaign: Campaign) -> bool:
    return campaign.state in AT_WORK and not is_finished(campaign)


def _questions_per_page(*campaigns: Campaign | None) -> int:
    repeats = max((entry.count for each in campaigns if each for entry in each.evaluate.plan.entries), default=1)
    return max(_TRIALS_PER_PAGE // repeats, 1)


def _batches(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + MAX_PAGE_SIZE] for start in range(0, len(ids), MAX_PAGE_SIZE)]


def _by_question(trials: Iterable[Trial]) -> _ByQuestion:
    found = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: (trial.plan_entry, trial.repeat)):
        found[trial.question_id].append(trial)
    return found
