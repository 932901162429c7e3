"""Which banks become versions, how they are named, how a result is continued, and how one is corrected."""

import json
import shutil
import uuid

import pytest

from hardbank.clients.sdk import InvalidInputError, NotFoundError, PreconditionError, records
from hardbank.shared.domain.lineage import label
from hardbank.shared.names import STATES
from hardbank.v1.orchestrator_pb2 import CreateCampaignRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_store_pb2 import GetBankRequest, ListQuestionsRequest
from tests.support import banks
from tests.support.agent import Raw
from tests.support.cluster import eventually

FINAL = "accepted_questions_final.json"


class Lab:
    """A CSV of 12 questions that no other test has. Answering A leaves 9 of them, and then B leaves 6."""

    def __init__(self, client, agent, folder):
        self.client, self.agent, self.folder = client, agent, folder
        self.name = f"bank-{uuid.uuid4().hex[:8]}"
        rows = [f"q{at},Which colour is {self.name} {at}?,red,green,blue,yellow,{'ABCD'[at % 4]}" for at in range(12)]
        self.file = folder / f"{self.name}.csv"
        self.file.write_text("\n".join(["qid,prompt,A,B,C,D,label", *rows]) + "\n")

    def harden(self, bank=None, pick="A", **options):
        self.agent.script = pick if callable(pick) else lambda request: pick
        return self.client.harden(bank or self.file, solver=f"{self.agent.url}{self.name}", **options).campaign

    @property
    def versions(self):
        return [
            (label(bank).removeprefix(self.name), bank.question_count) for bank in self.client.banks(name=self.name)
        ]

    @property
    def latest(self):
        return self.client.bank(f"{self.name}@latest").version

    def decide(self, campaign, question_id, action, purpose="flag", **edit):
        reviews = self.client.reviews
        review = reviews.request(question_id, "Look.", campaign_id=campaign.campaign_id, purpose=purpose)
        old = review.entry.question
        new = Question(**{"question": old.question, "options": old.options, "answer": old.answer} | edit)
        reviews.complete(review.review_id, action, notes="Checked.", reviewer="Ada", question=new if edit else None)


@pytest.fixture
def lab(client, agent, tmp_path):
    return Lab(client, agent, tmp_path)


@pytest.mark.slow
def test_an_estimate_a_refusal_a_trial_and_a_pause_make_no_version(lab):
    lab.client.estimate(lab.file, solver=lab.agent.url)
    with pytest.raises(InvalidInputError, match="no question has the task type"):
        lab.harden(task_types=["none such"])
    assert list(lab.client.banks(name=lab.name, unnumbered=True)) == []

    trial = lab.harden(limit=5, out=lab.folder / "trial")
    assert (trial.input_bank.question_count, trial.output_bank.question_count, lab.versions) == (5, 3, [])
    again = lab.harden(lab.folder / "trial" / FINAL, "B")
    assert (label(again.output_bank), lab.versions) == (f"{lab.name} (trial)", [])

    paused = lab.harden(max_calls=6, concurrency=1, out=lab.folder / "part")
    assert (STATES[paused.state], label(paused.output_bank)) == ("paused", f"{lab.name} (partial)")
    from_part = lab.harden(lab.folder / "part" / FINAL, "B")
    assert "It is partial" in from_part.warnings[0]
    assert lab.versions == [("@1", 12)]

    assert lab.harden().campaign_id == paused.campaign_id
    assert (lab.versions, lab.latest) == ([("@2", 9), ("@1", 12)], 2)
    lab.harden(f"{lab.name}@latest", "B", limit=4)
    lab.client.cancel(
        lab.harden(f"{lab.name}@2", lambda asked: "C" if asked["question_id"] < "q5" else Raw(400)).campaign_id
    )
    assert (lab.versions, lab.latest) == ([("@2", 9), ("@1", 12)], 2)


def test_a_bank_that_waits_for_review_has_a_number_but_is_not_the_latest(lab):
    def checker(request):
        number = int(request.question.split()[-1].rstrip("?"))
        return "red" if number == 1 else banks.COLOURS[number % 4]

    waiting = lab.harden(checker=checker)
    assert STATES[waiting.state] == "waiting_for_review"
    assert (lab.versions, lab.latest) == ([("@2 (partial)", 8), ("@1", 12)], 1)
    lab.client.export(f"{lab.name}@2", lab.folder / "dataset")
    assert "It is partial" in (lab.folder / "dataset/README.md").read_text()
    with pytest.raises(PreconditionError, match="only a whole version"):
        lab.client.correct(f"{lab.name}@2")

    [review] = lab.client.reviews.list(campaign_id=waiting.campaign_id)
    lab.client.reviews.complete(review.review_id, "reject")
    eventually(lambda: STATES[lab.client.campaign(waiting.campaign_id).state] == "completed")
    assert (lab.versions, lab.latest) == ([("@2", 8), ("@1", 12)], 2)


def test_any_caller_can_name_a_version_and_an_unknown_one_lists_what_exists(lab, stubs, monkeypatch):
    made = lab.harden().output_bank
    assert stubs.verdict_store.GetBank(GetBankRequest(bank_id=f"{lab.name}@latest")).bank == made
    assert len(stubs.verdict_store.ListQuestions(ListQuestionsRequest(bank_id=f"{lab.name}@1")).questions) == 12
    spec = {"bank_id": f"{lab.name}@latest", "target": lab.name, "solver": {"spec": lab.agent.url}}
    started = stubs.orchestrator.CreateCampaign(CreateCampaignRequest(evaluate=spec)).campaign
    assert started.evaluate.bank_id == made.bank_id
    lab.client.follow(started.campaign_id)

    with pytest.raises(NotFoundError, match=f"has no version 7. It has {lab.name}@2, {lab.name}@1"):
        lab.harden(f"{lab.name}@7")
    with pytest.raises(NotFoundError, match=f"The banks are: {lab.name}"):
        lab.client.check(f"{lab.name}x@latest")
    monkeypatch.chdir(lab.folder)
    banks.write(lab.folder / f"{lab.name}@1", banks.plain(2))
    assert lab.client.check(f"{lab.name}@1")["questions"] == 2


@pytest.mark.slow
def test_a_schedule_follows_the_latest_version(lab):
    lab.harden()
    evaluations = lab.client.evaluations
    schedule = evaluations.schedule(f"{lab.name}@latest", target=lab.name, cron="* * * * * *", solver=lab.agent.url)

    def evaluated():
        return {each.input_bank.version for each in lab.client.campaigns() if each.evaluate.target == lab.name}

    try:
        eventually(lambda: 2 in evaluated())
        lab.harden(f"{lab.name}@latest", "B")
        eventually(lambda: 3 in evaluated())
    finally:
        evaluations.unschedule(schedule.schedule_id)


@pytest.mark.parametrize("moved_to", [f"out/{FINAL}", "elsewhere.json"])
def test_a_result_that_is_hardened_again_continues_its_bank_and_layout(lab, moved_to):
    first = lab.harden(out=lab.folder / "out")
    shutil.move(lab.folder / "out" / FINAL, lab.folder / moved_to)

    second = lab.harden(lab.folder / moved_to, "B")

    assert (second.input_bank, lab.versions) == (first.output_bank, [("@3", 6), ("@2", 9), ("@1", 12)])
    lab.client.export(f"{lab.name}@latest", lab.folder / "back.csv", format="original")
    assert set((lab.folder / "back.csv").read_text().splitlines()) < set(lab.file.read_text().splitlines())


@pytest.mark.slow
def test_an_edited_result_continues_its_bank_and_a_small_part_of_one_does_not(lab):
    lab.harden(out=lab.folder / "out")
    kept = json.loads((lab.folder / "out" / FINAL).read_text())

    edited = lab.harden(banks.write(lab.folder / "edited.json", [kept[0] | {"answer": "D"}, *kept[2:]]), "B")
    assert (label(edited.input_bank), edited.input_bank.layout_json) == (
        f"{lab.name}@3",
        edited.output_bank.layout_json,
    )
    assert "prompt" in edited.input_bank.layout_json
    changes = lab.client.diff(f"{lab.name}@2", f"{lab.name}@3")
    assert [each["reason"] for each in changes["edited"]] == ["The bank's file was edited before it was uploaded."]

    assert lab.harden(banks.write(lab.folder / f"few-{lab.name}.json", kept[:2])).input_bank.name == f"few-{lab.name}"
    assert lab.harden(lab.folder / "out", bank_name=f"own-{lab.name}").input_bank.name == f"own-{lab.name}"


@pytest.mark.parametrize(
    ("pick", "earlier"), [("A", {"limit": 10}), ("D", {"limit": 11}), ("A", {"max_calls": 11, "concurrency": 1})]
)
def test_a_file_in_our_format_is_not_taken_for_an_edit_of_its_own_trial_or_partial_result(lab, pick, earlier):
    asked = (f"Which colour is {lab.name} {at}?" for at in range(12))
    rows = records(
        Question(question_id=f"q{at}", question=text, options=banks.COLOURS, answer="ABC"[at % 3])
        for at, text in enumerate(asked)
    )
    file = banks.write(lab.folder / f"{lab.name}.json", rows)
    lab.harden(file, pick, **earlier)
    banks.write(file, [*rows[:-1], rows[-1] | {"answer": "B"}])

    whole = lab.harden(file)

    assert (whole.output_bank.question_count, lab.latest) == (8, whole.output_bank.version)
    assert lab.harden(shutil.copy(file, lab.folder / f"copy-{lab.name}.json")).input_bank.name == f"copy-{lab.name}"


@pytest.mark.slow
def test_a_series_that_began_under_the_files_name_stays_there(lab):
    lab.harden(out=lab.folder / "out")
    file, stem = lab.folder / "out" / FINAL, FINAL.removesuffix(".json")

    def evaluated(target, **options):
        return lab.client.evaluate(file, target=lab.name + target, solver=lab.agent.url, **options).campaign.input_bank

    assert [evaluated("old", bank_name=stem).name, evaluated("old").name, evaluated("new").name] == [
        stem,
        stem,
        lab.name,
    ]


def test_reviews_of_a_finished_bank_are_published_as_its_next_version_with_their_reasons(lab):
    campaign = lab.harden()
    assert lab.client.correct(f"{lab.name}@2")["bank"] is None
    lab.decide(campaign, "q1", "reject", "audit")
    lab.decide(campaign, "q2", "modify", answer="D")
    lab.decide(campaign, "q3", "approve")
    assert len(lab.client.correct(campaign.campaign_id, dry_run=True)["corrections"]) == 2
    assert lab.latest == 2

    done = lab.client.correct(f"{lab.name}@2")

    assert (done["bank"]["version"], lab.latest) == (3, 3)
    assert "No solver has been asked the 1 edited question" in done["warnings"][0]
    changes = lab.client.diff(f"{lab.name}@2", f"{lab.name}@latest")
    assert [
        (each["question_id"], each["verdict"], each["reason"]) for each in changes["removed"] + changes["edited"]
    ] == [
        ("q1", "rejected", 'Ada rejected it: "Checked."'),
        ("q2", "corrected", 'Ada modified it: "Checked."'),
    ]
    assert changes["edited"][0]["changes"] == {"answer": {"old": "C. blue", "new": "D. yellow"}}
    whole_way = lab.client.diff(f"{lab.name}@1", f"{lab.name}@3")["removed"]
    assert [each["verdict"] for each in whole_way] == ["filtered_too_easy", "rejected", *["filtered_too_easy"] * 2]
    assert [lab.client.correct(f"{lab.name}@{each}")["bank"] for each in (2, 3)] == [None, None]

    lab.decide(campaign, "q1", "approve")
    assert [each["question_id"] for each in lab.client.correct(f"{lab.name}@2")["corrections"]] == ["q1"]
    assert lab.versions[:2] == [("@4", 9), ("@3", 8)]


def test_a_deleted_campaigns_reasons_are_not_taken_from_another(lab):
    lab.harden()
    second = lab.harden(f"{lab.name}@2", "B")
    lab.client.delete(second.campaign_id)

    removed = lab.client.diff(f"{lab.name}@1", f"{lab.name}@3")["removed"]

    gone = f"The reasons went with campaign {second.campaign_id}, which was deleted."
    assert {each["question_id"]: each["verdict"] or each["reason"] for each in removed} == {
        **dict.fromkeys(["q0", "q4", "q8"], "filtered_too_easy"),
        **dict.fromkeys(["q1", "q5", "q9"], gone),
    }
