"""Filtering and searching a campaign's questions, and listing what callers can name."""

import sqlite3
import uuid

import grpc
import pytest
import sqlalchemy as sa

from hardbank.services.orchestrator.servicer import listed_profiles
from hardbank.services.verdict_store import entries, tables
from hardbank.shared.config.settings import Profile
from hardbank.shared.rpc.paging import Page
from hardbank.v1.orchestrator_pb2 import ListTargetsRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PASSED, Entry, Verdict
from hardbank.v1.verdict_store_pb2 import AddEntriesRequest, ListEntriesRequest
from tests.support import banks


def entry(position, wording, round=1, **fields):
    question = Question(question_id=f"q{position}", question=wording, **fields)
    return Entry(question=question, position=position, round=round, verdict=Verdict(kind=VERDICT_KIND_PASSED))


def test_a_search_finds_every_word_in_any_case_and_takes_no_wildcard(stubs):
    campaign_id = uuid.uuid4().hex
    held = [
        entry(0, "Wo ist die STRASSE?", options=["Über uns"], task_type="Place"),
        entry(1, "Is it 100% sure?\0", video_id="clip_7"),
        entry(2, "她先做什么？", round=2),
    ]
    stubs.verdict_store.AddEntries(AddEntriesRequest(campaign_id=campaign_id, entries=held))

    def found(**filters):
        listed = stubs.verdict_store.ListEntries(ListEntriesRequest(campaign_id=campaign_id, **filters))
        return [each.position for each in listed.entries]

    assert [found(search=text) for text in ("über straße", "über sure", "%", "_", "先做", "'\0\\", "Q2")] == [
        *([0], [], [1], [1], [2], [], [2])
    ]
    quoted = ('"ist die"', '"die ist"', "“IST die” über", '"ist', '""')
    assert [found(search=text) for text in quoted] == [[0], [], [0], [], []]
    counted = ListEntriesRequest(campaign_id=campaign_id, search="is", page_size=1, with_total=True)
    assert stubs.verdict_store.ListEntries(counted).total == 2
    assert (found(task_type=""), found(task_type="Place"), found(round=2)) == ([1, 2], [0], [2])
    assert found(question_ids=["q2", "q0", "q9"]) == [0, 2]
    with pytest.raises(grpc.RpcError, match="can hold 20 words"):
        found(search="a " * 21)


def test_the_database_gives_one_row_more_than_the_page_holds():
    rows, database = [], sqlite3.connect(":memory:")
    with sa.create_engine("sqlite://", creator=lambda: database).begin() as connection:
        tables.entries.create(connection)
        entries.add(connection, "c", [entry(at, f"Which is {'odd' if at % 2 else 'even'}?") for at in range(1000)])
        database.row_factory = lambda _, row: rows.append(row) or row
        request = ListEntriesRequest(campaign_id="c", search="odd", page_size=50)
        found = entries.list_entries(connection, request, Page(request)).entries
    assert (len(found), len(rows)) == (50, 51)


def test_targets_are_listed_once_each_by_their_latest_campaign(client, stubs, agent, tmp_path):
    one, other, bank = uuid.uuid4().hex, uuid.uuid4().hex, banks.write(tmp_path / "bank.json", banks.plain(1))
    runs = [client.evaluate(bank, target=name, solver=agent.url, analyst="none") for name in (one, other, one)]
    first = stubs.orchestrator.ListTargets(ListTargetsRequest(page_size=1))
    second = stubs.orchestrator.ListTargets(ListTargetsRequest(page_size=1, page_token=first.next_page_token))
    assert [
        (each.name, each.campaign_count, each.latest.campaign_id) for each in (*first.targets, *second.targets)
    ] == [
        (one, 2, runs[2].campaign.campaign_id),
        (other, 1, runs[1].campaign.campaign_id),
    ]


def test_profiles_are_listed_without_their_addresses_or_those_that_name_files():
    named = {"own": Profile(spec="http://agent/"), "old": Profile(spec="recorded:a.json"), "openai:m": Profile()}
    listed = listed_profiles(named).profiles
    assert [(each.name, each.is_model) for each in listed] == [("openai:m", True), ("own", False)]
