"""Repairs and new questions from passages, through the real services and a scripted model."""

import csv
import json
import re
import uuid

import pytest

from hardbank.shared.documents.campaigns import report_document
from hardbank.shared.domain.questions import key_text
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import STATES, VERDICTS
from tests.support import banks, repairing
from tests.support.hardened import Hardened
from tests.support.model_server import error
from tests.support.pictures import picture, save_files
from tests.support.scripts import asking, mirror, roles

MODELS = {"solver": "once", "writer": "agent", "checker": "once-other-model", "repair": True, "rounds": 3}


def easy(**fields):
    """One question that the habits get right. Its passage is its own, since a person's decision holds everywhere."""
    passage = (
        "The pilot carried a harbour map, known as the gift, to the harbour. "
        + " ".join(f"The {who} carried a {what}, known as the find, to the inn." for who, what in _OTHERS.items())
        + f" It was day x{uuid.uuid4().hex[:8]}."
    )
    wording = {"question": "What did the pilot carry to the harbour?", "options": ["a rope", "a harbour map", "a drum"]}
    return {"question_id": "q1", "passage": passage, **wording, "answer": "B", **fields}


_OTHERS = {"baker": "rope", "judge": "drum", "nurse": "copper kettle", "miner": "long ladder", "tailor": "flute"}


def fates(run):
    return [VERDICTS[entry.verdict.kind] for entry in run.written]


@pytest.mark.slow
def test_repair_returns_dropped_questions_keeps_out_second_right_options_and_is_paid_for_once(modelled):
    records, _ = repairing.bank(4)
    modelled.model.script = repairing.cast(writer=repairing.Writer(0.3), checker=repairing.check_hastily)

    run = modelled.harden(records, **MODELS)

    def right(question):
        return repairing.right_options(question.passage, question.question, question.options)

    dropped = [each for each in run.entries.values() if each.round == 1 and not each.verdict.kept]
    repairs = [each for each in run.final if each.repaired_from]
    assert 2 * len(repairs) >= len(dropped) > 8
    assert all(right(each) == [key_text(run.entries[each.repaired_from].question)] for each in repairs)
    assert len({each.repaired_from for each in repairs}) == len(repairs)
    assert not any(each.key_unconfirmed for each in run.final)
    planted = [each.verdict.reason for each in run.written if len(right(each.question)) > 1]
    assert any('Without the key, it picked "the ' in reason for reason in planted)
    assert any(each.repair.number == 2 and each.verdict.kept for each in run.written)
    asked = asking(modelled.model, "RepairReply")
    assert all("dropped as filtered_too_easy" in each.text and "The solver said: " in each.text for each in asked)
    found = report_document(run.report)["yield"]["repairs"]
    assert (found["written"], found["survived"], found["confirmed"]) == (len(run.written), len(repairs), len(repairs))
    assert found["calls"] == run.report.spend.calls - _other_calls(run, modelled, len(records))

    changes = modelled.client.diff(run.campaign.input_bank.bank_id, run.campaign.output_bank.bank_id)
    assert {each["repaired_from"] for each in changes["edited"]} == {each.repaired_from for each in repairs}
    assert all("options" in each["changes"] and "is the key" in each["dropped_because"] for each in changes["edited"])
    assert (changes["added"], len(changes["removed"])) == ([], len(dropped) - len(repairs))

    modelled.model.requests.clear()
    assert modelled.harden(records, **MODELS, fresh=False).final == run.final
    assert modelled.model.requests == []


def _other_calls(run, modelled, questions):
    """Those that no repair caused: the preflight, the input's gates, and the new questions that were declined."""
    checked = 2 * sum(each.round == 1 and each.verdict.kept for each in run.entries.values())
    return (
        run.report.spend_by_role["preflight"].calls + questions + checked + len(asking(modelled.model, "QuestionReply"))
    )


def test_a_writer_that_checks_itself_leaves_a_mark_and_the_bank_keeps_its_layout(modelled):
    save_files(modelled.folder, {"shot.png": picture(1)})
    hard = easy(answer="A")
    rows = [
        [n, each["passage"], each["question"], *each["options"], each["answer"], "shot.png"]
        for n, each in ((1, easy()), (2, hard))
    ]
    with (path := modelled.folder / "bank.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "passage", "question", "A", "B", "C", "answer", "image"], *rows])
    modelled.model.script = repairing.cast(writer=lambda _: {"distractors": ["a harbour kettle", "a flute"]})

    run = Hardened(modelled.client, modelled.client.harden(path, **modelled.options(**MODELS | {"checker": None})))

    assert [(each.question_id, each.repaired_from, each.key_unconfirmed) for each in run.final] == [
        ("2", "", False),
        ("3", "1", True),
    ]
    (asked,) = asking(modelled.model, "RepairReply")
    assert (len(asked.jpegs), "Give 2 distractors." in asked.text) == (1, True)
    assert len(asking(modelled.model, "Check")) == 4  # Only the repair: twice with the key, and twice without.
    trail = " ".join(each.summary for each in modelled.client.explain(run.id, "3").decisions)
    assert trail.count("when the key was left out") == 2 and "to the mirror" not in trail
    assert any("are one model" in each for each in run.campaign.warnings)
    assert (run.campaign.findings.repairs.confirmed, run.campaign.findings.repairs.unconfirmed) == (0, 1)
    modelled.client.export(run.id, modelled.folder / "as_it_came/bank.csv", format="original")
    assert "a harbour kettle,a harbour map,a flute,B" in (modelled.folder / "as_it_came/bank.csv").read_text()
    modelled.client.export(run.id, modelled.folder / "ours/bank.csv")
    assert modelled.client.diff(run.id, modelled.folder / "ours/bank.csv")["unchanged"] == 2


@pytest.mark.parametrize(
    ("checker", "reply", "fate", "state"),
    [
        ("none", None, "pending_review", "waiting_for_review"),
        ("once-other-model", {"right_options": None}, "pending_review", "waiting_for_review"),
        ("once-other-model", {"right_options": ["A", "B"]}, "low_confidence", "completed"),
        ("once-other-model", error(400, "bad request"), "undecided", "paused"),
    ],
)
def test_a_repair_that_is_not_shown_sound_is_not_kept(modelled, checker, reply, fate, state):
    modelled.model.script = repairing.cast(checker=lambda _: reply)

    run = modelled.harden([easy()], **MODELS | {"checker": checker, "repair_tries": 1})

    assert (fates(run), STATES[run.campaign.state], run.final) == ([fate], state, [])
    if fate == "low_confidence":
        assert "still dropped after 1 repair (1 question)" in run.campaign.warnings[-1]
    if checker == "none":
        (review,) = modelled.client.reviews.list(campaign_id=run.id)
        modelled.client.reviews.complete(review.review_id, "approve", reviewer="ana")
        assert [each.key_unconfirmed for each in modelled.resume(run).final] == [False]


def test_a_second_right_option_that_the_parent_had_keeps_its_repair_out(modelled):
    distractors = {"distractors": ["the gift", "a harbour kettle"]}
    modelled.model.script = repairing.cast(writer=lambda _: distractors, checker=repairing.check_hastily)

    run = modelled.harden([easy(options=["the gift", "a harbour map", "a drum"])], **MODELS | {"repair_tries": 1})

    assert (fates(run), run.final) == (["low_confidence"], [])
    assert 'Without the key, it picked "the gift"' in run.written[0].verdict.reason


@pytest.mark.slow
def test_a_question_that_was_answered_by_habit_does_not_come_back_for_want_of_a_mirror(modelled):
    record = banks.temporal("q1")
    others = roles(
        mirror=lambda request: {"decline_reason": "it has none"} if "kite" in request.text else mirror(request)
    )
    repaired = {"distractors": ["rides a horse", record["options"][2], "flies a kite"]}
    modelled.model.script = lambda request: repaired if request.schema == "RepairReply" else others(request)
    modelled.timeline()

    run = modelled.harden([record], **MODELS | {"rounds": 2, "checker": None})

    assert (run.counts, run.final) == ({"filtered_no_flip": 1, "low_confidence": 1}, [])
    assert "Its parent was answered by habit" in run.written[0].verdict.reason


@pytest.mark.slow
def test_the_calibrated_preset_repairs_too_and_the_estimate_counts_it(modelled):
    modelled.model.script = repairing.cast()
    options = MODELS | {"preset": "calibrated", "solver": ["once", "once-warm"]}

    estimate = modelled.client.estimate(modelled.bank([easy()]), **modelled.options(**options))
    run = modelled.harden(
        [easy(), easy(question_id="q2", options=["a rope", "a harbour map", "a harbour drum"])], **options
    )

    assert all(part.forecast.most_calls for part in estimate.parts if part.name in ("refills", "repair check"))
    assert {"refills", "repair check"} <= {part.name for part in estimate.parts}
    assert [each.repaired_from for each in run.final] == ["", "q1"]


def test_a_repair_that_cannot_work_is_refused_before_any_call(modelled):
    recorded = f"recorded:{banks.write(modelled.folder / 'picks.json', {'q1': 'B'})}"
    refusals = {
        "local writer cannot": {"writer": "local"},
        "recorded solver cannot": {"solver": recorded},
        "--rounds 2": {"rounds": 1},
        "from 1 to 10": {"repair_tries": 11},
        "add --repair": {"repair": False, "repair_tries": 1},
    }

    for message, options in refusals.items():
        with pytest.raises(InvalidInputError, match=message):
            modelled.harden([easy()], **MODELS | options)

    assert modelled.model.requests == modelled.model.preflights == []


def test_new_questions_come_from_passages_and_their_writer_is_told_what_was_dropped(modelled):
    def question(request):
        quotes = re.findall(r"The (?:nurse|miner) carried a \w+ \w+", request.text)[:2]
        if "does not say" not in request.last_text:
            quotes[0] = "A dragon landed nearby"
        options = ["a copper kettle", "a long brown ladder", "a flute"]
        evidence = [{"node": "passage", "quote": quote} for quote in quotes]
        return {
            "question": "What did the nurse carry to the inn?",
            "options": options,
            "answer": "A",
            "evidence": evidence,
        }

    modelled.model.script = repairing.cast(question=question)
    record = easy()

    run = modelled.harden([record], solver="once", writer="priced", rounds=2)

    (new,) = run.final
    assert (new.question_id, new.passage, new.key_unconfirmed) == ("q2", record["passage"], True)
    first, _ = asking(modelled.model, "QuestionReply")
    assert "Key: B\nIt was dropped as filtered_too_easy. The solver picked" in first.text
    assert "look like these" not in first.text
    found = json.loads(json.dumps(report_document(run.report)))["yield"]
    assert (found["repairs"], found["new_questions"]["unconfirmed"]) == (None, 1)
    assert found["new_questions"]["each_kept"]["calls"] == 4  # Two drafts, the critic and the solver.


def test_with_nothing_to_ground_a_new_question_it_says_so(modelled):
    run = modelled.harden(banks.plain(1), solver="once", writer="agent", rounds=2)

    assert "no materials to write new questions from" in run.campaign.warnings[-1]
