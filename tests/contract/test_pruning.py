"""Pruning shortcuts in a campaign, through the real services."""

import pytest

from hardbank.shared.names import STATES, VERDICTS
from hardbank.v1.verdict_store_pb2 import ReviseEntriesRequest, Revision
from tests.support import banks
from tests.support.agent import Raw
from tests.support.hardened import Hardened
from tests.support.shortcut_banks import flawed, misses


def pruned_ids(run):
    return {name for name, entry in run.entries.items() if VERDICTS[entry.verdict.kind] == "filtered_shortcut"}


@pytest.fixture
def recorded(tmp_path):
    return lambda records: f"recorded:{banks.write(tmp_path / 'said.json', misses(records))}"


@pytest.mark.slow
def test_pruned_questions_leave_the_bank_with_a_reason_and_a_span(harden, recorded, client):
    records = flawed(0, "length", size=150)

    whole = harden(records, solver=recorded(records))
    run = harden(records, solver=recorded(records), config={"adversarial_filter": {"prune_shortcuts": True}})

    assert "the longest option scores" in " ".join(whole.campaign.warnings)
    assert not whole.campaign.findings.HasField("pruning")
    assert "scores" not in " ".join(run.campaign.warnings)
    cost = run.campaign.findings.pruning.dropped
    assert run.counts == {"filtered_shortcut": cost, "passed": 150 - cost}
    assert {each.question_id for each in run.final} == run.entries.keys() - pruned_ids(run)
    for name in sorted(pruned_ids(run))[:3]:
        (span,) = [each for each in client.explain(run.id, name).decisions if each.name == "prune_shortcuts"]
        assert span.summary == run.entries[name].verdict.reason
    assert any("longest_option: the longest option" in run.entries[name].verdict.reason for name in pruned_ids(run))
    assert {each.name: each.questions for each in run.report.coverage}["pruning"] == 150


@pytest.mark.slow
def test_a_pruning_that_was_cut_short_ends_with_the_bank_of_an_unbroken_one(harden, agent, client, stubs):
    records = flawed(1, "word", size=120)
    wrong = misses(records)
    agent.script = lambda request: wrong[request["question_id"]]
    unbroken = harden(records, prune_shortcuts=True)
    agent.script = lambda request: Raw(400) if request["question_id"] == "q7" else wrong[request["question_id"]]
    paused = harden(records, prune_shortcuts=True)
    assert (STATES[paused.campaign.state], pruned_ids(paused)) == ("paused", set())
    # What a kill leaves: some of the verdicts, here with one that an earlier pruning gave and this one does not.
    first, *others = sorted(pruned_ids(unbroken) - {"q7"})
    spared = min(unbroken.entries.keys() - pruned_ids(unbroken) - {"q7"})
    revisions = [Revision(before=paused.entries[name], after=paused.entries[name]) for name in (spared, *others[:5])]
    for each in revisions:
        each.after.verdict.CopyFrom(unbroken.entries[first].verdict)
        each.after.verdict.unpruned.CopyFrom(each.before.verdict)
    stubs.verdict_store.ReviseEntries(ReviseEntriesRequest(campaign_id=paused.id, revisions=revisions))
    agent.script = lambda request: wrong[request["question_id"]]

    client.resume(paused.id)
    resumed = Hardened(client, client.follow(paused.id))

    assert resumed.campaign.output_bank.content_hash == unbroken.campaign.output_bank.content_hash
    assert resumed.entries[spared].verdict == unbroken.entries[spared].verdict
    assert "need no longer be pruned" in " ".join(each.summary for each in client.explain(paused.id, spared).decisions)


@pytest.mark.slow
def test_questions_that_a_review_restores_are_pruned_with_the_rest(harden, agent, client, tmp_path):
    records = [each | {"video_id": f"{tmp_path.name}-{at}"} for at, each in enumerate(flawed(2, "position", size=100))]
    keys = {each["question_id"]: each["options"]["ABCD".index(each["answer"])] for each in records}
    wrong = misses(records)
    doubted = [each["question_id"] for each in records if each["answer"] == "C"][:30]

    def script(request):
        name = request["question_id"]
        if request["view"] != "evidence":
            return wrong[name]
        return {"answer": []} if name in doubted else keys[name]

    agent.script = script
    held = harden(records, checker=agent.url + "checker", prune_shortcuts=True)
    assert (held.counts["pending_review"], held.campaign.findings.pruning.questions) == (30, 70)

    for review in client.reviews.list(campaign_id=held.id):
        client.reviews.complete(review.review_id, "approve")
    client.resume(held.id)
    run = Hardened(client, client.follow(held.id))

    assert (STATES[run.campaign.state], run.campaign.findings.pruning.questions) == ("completed", 100)
    assert sum(each.answer == "C" for each in run.final) / len(run.final) < 0.4


@pytest.mark.slow
def test_a_refill_makes_up_for_what_was_pruned(harden, agent):
    records = [each | {"video_id": "v1"} for each in flawed(3, "length", size=100)]
    agent.script = lambda request: None
    section = {"count_no_answer_as_wrong": True, "prune_shortcuts": True}

    run = harden(records, timelines={"v1": banks.timeline()}, config={"adversarial_filter": section}, rounds=2)

    assert run.campaign.refills[0].wanted > 10
    assert run.campaign.findings.pruning.questions == 100 + len(run.written) > 100
    assert len(run.final) == len(run.entries) - len(pruned_ids(run))


def test_a_shortcut_that_cannot_be_pruned_is_not_ticked(harden, recorded):
    records = flawed(4, "position", size=40, share=1)

    run = harden(records, solver=recorded(records), prune_shortcuts=True)

    assert run.counts == {"passed": 40}
    assert "Nothing was pruned, because always the commonest position" in " ".join(run.campaign.warnings)
    assert not any("Pruning" in check for check in run.report.checks)
