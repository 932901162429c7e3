"""Finds the question that a log's entry is about. Logs number their samples in their own way, or not at all."""

import json
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from hardbank.clients.formats.banks import names
from hardbank.clients.formats.predictions.entries import Entry
from hardbank.clients.formats.predictions.quotes import (
    PromptIndex,
    Wording,
    has_options,
    plain,
    positions,
    quoted,
    wording,
)
from hardbank.shared.domain.identity import derived_id
from hardbank.v1.question_pb2 import Question

_VIDEOS = frozenset(names.USUAL["video_id"])


class Match(NamedTuple):
    question_id: str
    wording: Wording = ""
    # The options that the entry quotes, where a letter names another one there than in the bank.
    reordered: Question | None = None


class BankIndex:
    """A bank's questions by id and by wording, made once for all the models that answer it."""

    def __init__(self, bank: Sequence[Question]) -> None:
        self.by_id = {question.question_id: question for question in bank}
        self.questions = bank

    def asked_in(self, quote: Question) -> list[Question]:
        """The questions with the wording that is quoted, or that a quoted prompt asks."""
        return self._by_text.get(plain(quote.question)) or self._prompts.asked(quote)

    def may_have(self, question: Question, options: set[str]) -> bool:
        """A quick test before `has_options`, since thousands of questions can share a wording."""
        return not options or len(self._options[question.question_id] - options) < 2

    @cached_property
    def video_names(self) -> dict[str, frozenset[str]]:
        """By the question's id. A bank may name a video in several columns, and a harness quotes any of them."""
        return {
            each.question_id: _forms(each.video_id, *_videos_in(json.loads(each.extra_json or "{}")))
            for each in self.questions
            if each.video_id
        }

    @cached_property
    def videos(self) -> frozenset[str]:
        return frozenset().union(*self.video_names.values())

    @cached_property
    def _options(self) -> dict[str, set[str]]:
        return {each.question_id: set(map(plain, each.options)) for each in self.questions}

    @cached_property
    def _by_text(self) -> dict[str, list[Question]]:
        found = defaultdict(list)
        for question in self.questions:
            found[plain(question.question)].append(question)
        return found

    @cached_property
    def _prompts(self) -> PromptIndex:
        return PromptIndex(self.questions)


def match(ids: Sequence[str], entries: Sequence[Entry], bank: BankIndex) -> list[Match]:
    """For each entry and its id, the bank's id: the same, unless the question that it quotes is another one there."""
    ids = _with_group_names(ids, entries, bank)
    fields = set().union(*(entry.fields for entry in entries))
    videos = _compare_videos(ids, entries, bank) if names.named(fields, names.USUAL["video_id"]) else {}
    if not names.named(fields, names.USUAL["question"]):
        numbered = enumerate(zip(ids, entries, strict=True))
        return [Match(sys.intern(given or _row_name(entry)), videos.get(at, "")) for at, (given, entry) in numbered]
    by_id = bank.by_id
    quotes = [quoted(entry.fields) if by_id or not given else None for given, entry in zip(ids, entries, strict=True)]
    found = _by_wording(ids, entries, quotes, videos, bank)
    agreed = [given == name for given, name in zip(ids, found, strict=True) if name]
    # Where the log has its own numbering, its 7 is not the bank's 7.
    ids_hold = sum(agreed) >= len(agreed) / 2
    taken, reached = set(found), dict[str, str]()
    matches = []
    for at, (given, entry, quote, name) in enumerate(zip(ids, entries, quotes, found, strict=True)):
        said: Wording = "same" if name else "other" if videos.get(at) == "other" else ""
        if not name and quote and not (given and ids_hold):
            name = derived_id(quote, taken, reached=reached)
            taken.add(name)
        name = name or given or _row_name(entry)
        if quote and name in by_id:
            is_reordered = any(ours not in (None, own) for own, ours in enumerate(positions(quote, by_id[name])))
            matches.append(
                Match(sys.intern(name), said or wording(quote, by_id[name]), quote if is_reordered else None)
            )
        else:
            matches.append(Match(sys.intern(name), videos.get(at, "") if name in by_id else ""))
    return matches


def _compare_videos(ids: Sequence[str], entries: Sequence[Entry], bank: BankIndex) -> dict[int, Wording]:
    """Whether each entry names the video that the bank has under its id. Empty if the file has other names for all."""
    named = [_forms(*_videos_in(entry.fields)) for entry in entries]
    if all(map(bank.videos.isdisjoint, named)):
        return {}
    return {
        at: "other" if theirs.isdisjoint(ours) else "video"
        for at, (given, theirs) in enumerate(zip(ids, named, strict=True))
        if theirs and (ours := bank.video_names.get(given))
    }


def _row_name(entry: Entry) -> str:
    """An id that no bank is likely to have, since a row's number is no id."""
    return "" if entry.row is None else f"row {entry.row}"


def _with_group_names(ids: Sequence[str], entries: Sequence[Entry], bank: BankIndex) -> Sequence[str]:
    """A bank whose ids repeat between its videos or files has the video's or the file's name before each."""
    if sum(given in bank.by_id for given in ids) == len(ids):
        return ids
    prefixed = []
    for given, entry in zip(ids, entries, strict=True):
        joined = (f"{prefix}_{given}" for prefix in (*_videos_in(entry.fields), *reversed(entry.groups)))
        prefixed.append(next((name for name in joined if name in bank.by_id), ""))
    if sum(map(bool, prefixed)) <= sum(given in bank.by_id for given in ids):
        return ids
    # The bank may have dropped the rest. They still need ids of their own.
    return [
        name or (given and "_".join((*entry.groups, *_videos_in(entry.fields), given))[-200:])
        for name, given, entry in zip(prefixed, ids, entries, strict=True)
    ]


def _videos_in(fields: Mapping[str, Any]) -> list[str]:
    found = (value for name, value in fields.items() if names.plain(name) in _VIDEOS)
    return [str(video) for video in found if video not in (None, "")]


@lru_cache(4096)
def _forms(*videos: str) -> frozenset[str]:
    """With and without folders and extension, and without the zeros that a spreadsheet drops."""
    forms = (form for video in videos for form in (video, PurePosixPath(video.replace("\\", "/")).stem))
    return frozenset(form.strip().lstrip("0") or "0" for form in forms)


def _by_wording(
    ids: Sequence[str],
    entries: Sequence[Entry],
    quotes: Sequence[Question | None],
    videos: Mapping[int, Wording],
    bank: BankIndex,
) -> list[str]:
    """The id of the question that each entry quotes. Empty where there is none, or it is not clear which."""
    found = [""] * len(ids)
    rivals: dict[tuple[str, ...], list[int]] = defaultdict(list)  # The entries that could be these questions.
    for at, (given, entry, quote) in enumerate(zip(ids, entries, quotes, strict=True)):
        if not quote:
            continue
        # Questions from a template share their wording, so the id also needs the video and the options to agree.
        own = bank.by_id.get(given) if videos.get(at) != "other" else None
        same = [own] if own and plain(own.question) == plain(quote.question) else bank.asked_in(quote)
        own = next((each for each in same if each is own), None)
        if own and has_options(quote, own):
            found[at] = given  # It keeps the question, though another entry may quote the same.
        elif fitting := _fitting(entry, quote, bank.asked_in(quote) if own else same, bank):
            rivals[fitting].append(at)
    taken = set(found)
    order = sorted(range(len(ids)), key=lambda at: entries[at].row or 0)
    # Only in a file that follows the bank's order can twins on different videos be told apart by theirs.
    places = {name: at for at, name in enumerate(bank.by_id)} if rivals else {}
    single = {claimants[0]: own[0] for own, claimants in rivals.items() if len(own) == len(claimants) == 1}
    known = [places[name] for at in order if (name := single.get(at) or found[at]) in places]
    is_in_order = known == sorted(known)
    for candidates, claimants in rivals.items():
        free = [name for name in candidates if name not in taken]
        claimants.sort(key=lambda at: entries[at].row or 0)
        is_paired = len(free) == len(claimants) and (is_in_order or len(free) == 1)
        if is_paired or not any(_shows_more(bank.by_id[name]) for name in free):
            for at, name in zip(claimants, free, strict=False):
                found[at] = name
                taken.add(name)
    _by_row(found, entries, rivals, bank)
    return found


def _by_row(
    found: list[str], entries: Sequence[Entry], rivals: dict[tuple[str, ...], list[int]], bank: BankIndex
) -> None:
    """Settles the twins that are left, where every entry so far is in the bank's own row."""
    rows = dict(enumerate(bank.by_id))
    placed = [rows.get(entry.row) == name for entry, name in zip(entries, found, strict=True) if name and entry.row]
    if placed and all(placed):
        for candidates, claimants in rivals.items():
            for at in claimants:
                if (row := entries[at].row) is not None and rows.get(row) in candidates:
                    found[at] = rows[row]


def _fitting(entry: Entry, quote: Question, same: list[Question], bank: BankIndex) -> tuple[str, ...]:
    """Of the questions with that wording, those with the entry's options and video."""
    videos = _forms(*_videos_in(entry.fields)) | (_forms(*entry.groups) & bank.videos)
    options = set(map(plain, quote.options))
    return tuple(
        each.question_id
        for each in same
        if not (videos and each.video_id and videos.isdisjoint(bank.video_names[each.question_id]))
        and bank.may_have(each, options)
        and has_options(quote, each)
    )


def _shows_more(question: Question) -> bool:
    return bool(question.video_id or question.passage or question.images)
