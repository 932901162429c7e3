"""The calibrated preset, through the SDK and a real server."""

import uuid

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.names import PAUSE_CAUSES, STATES, VERDICTS
from tests.support import banks, panels
from tests.support.agent import Raw


@pytest.fixture
def records():
    return panels.bank()


@pytest.fixture
def calibrated(harden, records, tmp_path):
    board = panels.leaderboard(tmp_path / "board.csv")
    return lambda **options: harden(
        records, **{"solver": board, "preset": "calibrated", "review_share": 0.05} | options
    )


def having(run, verdict):
    return {name for name, entry in run.entries.items() if VERDICTS[entry.verdict.kind] == verdict}


def final(run):
    return {each.question_id for each in run.final}


@pytest.mark.slow
def test_it_holds_the_suspects_writes_the_bank_without_them_and_goes_on_when_they_are_decided(calibrated, client):
    run = calibrated()

    assert STATES[run.campaign.state] == "waiting_for_review"
    assert (having(run, "pending_review"), final(run)) == (panels.ids(panels.MISKEYED), panels.ids(panels.HARD))
    assert having(run, "filtered_too_easy") == panels.ids(panels.EASY)
    assert [each.name for each in client.explain(run.id, "q96").decisions if each.name.endswith("_gate")] == [
        "panel_gate",
        "suspect_gate",
    ]

    held = {each.entry.question.question_id: each for each in client.reviews.list(campaign_id=run.id)}
    rekeyed, reworded = held["q96"].entry.question, held["q97"].entry.question
    rekeyed.answer, reworded.question = "B", "What is under the lid?"
    client.pause(run.id)  # Or the server would go on by itself at the last decision.
    for name, action, edit in [
        ("q95", "approve", None),
        ("q96", "modify", rekeyed),
        ("q97", "modify", reworded),
        ("q98", "reject", None),
        ("q99", "reject", None),
    ]:
        client.reviews.complete(held[name].review_id, action, question=edit, reviewer="tester")
    done = calibrated()

    assert (done.id, STATES[done.campaign.state]) == (run.id, "completed")
    assert final(done) == panels.ids(panels.HARD) | {"q95"}
    assert "q96" in having(done, "filtered_too_easy")
    assert (having(done, "unanswered"), having(done, "rejected")) == ({"q97"}, {"q98", "q99"})


@pytest.mark.slow
def test_running_a_reviewed_bank_again_holds_nothing_new(calibrated, client):
    run = calibrated(review_share=0.07)
    client.pause(run.id)
    for review in client.reviews.list(campaign_id=run.id):
        wrong = review.entry.question.question_id in panels.ids(panels.MISKEYED)
        client.reviews.complete(review.review_id, "reject" if wrong else "approve", reviewer="tester")
    done, again = calibrated(review_share=0.07), calibrated(review_share=0.07)

    assert again.id != done.id
    assert (STATES[again.campaign.state], final(again)) == ("completed", panels.ids(panels.HARD))


@pytest.mark.slow
def test_a_key_that_a_person_gave_is_not_held_again_in_the_next_run(calibrated, client):
    run = calibrated()
    client.pause(run.id)
    for review in client.reviews.list(campaign_id=run.id):
        question = review.entry.question
        question.answer = "ABCD"["ABCD".index(question.answer) - 1]  # No model picks this one either.
        client.reviews.complete(review.review_id, "modify", question=question, reviewer="tester")
    done, again = calibrated(), calibrated()

    assert (again.id != done.id, STATES[again.campaign.state]) == (True, "completed")
    assert final(again) == final(done) == panels.ids([*panels.HARD, *panels.MISKEYED])


def test_an_edited_question_needs_as_many_answers_as_any_other(calibrated, client, agent):
    replies = ["A", "A"]

    def script(request):
        if "lid" in request["question"]:
            return replies.pop() if replies else None
        return None if request["view"] == "blind" else "A"

    agent.script = script
    options = {"solver": [f"{agent.url}{uuid.uuid4().hex}" for _ in range(4)], "limit": 4, "review_share": 1}
    run = calibrated(**options)
    client.pause(run.id)
    first, *others = client.reviews.list(campaign_id=run.id)
    first.entry.question.question = "What is under the lid?"
    client.reviews.complete(first.review_id, "modify", question=first.entry.question, reviewer="tester")
    for review in others:
        client.reviews.complete(review.review_id, "reject", reviewer="tester")

    verdict = calibrated(**options).entries[first.entry.question.question_id].verdict

    assert (VERDICTS[verdict.kind], verdict.reason) == ("unanswered", "Only 2 of 4 models answered it.")


@pytest.mark.parametrize("cause", ["the review share is 0", "too few models answered"])
def test_keys_that_nothing_could_hold_back_are_not_reported_as_checked(calibrated, client, agent, tmp_path, cause):
    agent.script = lambda request: None
    silent = [f"{agent.url}{uuid.uuid4().hex}" for _ in range(2)]
    two, held_out = (panels.leaderboard(tmp_path / f"{each[0]}.csv", each) for each in ([4, 5], [1]))

    if "share" in cause:
        run = calibrated(review_share=0)
    else:
        run = calibrated(solver=[two, silent[0]], holdout=[silent[1], held_out])

    report = client.report(run.id)
    assert panels.ids(panels.MISKEYED) <= final(run)
    assert {each.name: each.questions for each in report.coverage}["suspect_gate"] == 0
    assert any(cause in each for each in report.caveats)
    assert any(each.startswith("Hardness, by model-1,") for each in report.checks) == ("share" not in cause)


@pytest.mark.slow
def test_a_bank_that_cannot_be_refilled_is_short_only_of_a_size_that_was_asked_for(calibrated, harden, tmp_path):
    usual, sized = calibrated(review_share=0), calibrated(review_share=0, target_size=50)
    board = panels.leaderboard(tmp_path / "easy.csv", numbers=panels.EASY)
    empty = harden(panels.bank()[:1] + panels.bank()[6:7], solver=board, preset="calibrated")

    assert "short" not in " ".join([usual.campaign.state_reason, *usual.campaign.warnings])
    assert "a recorded solver cannot answer new questions" in usual.campaign.state_reason
    assert "10 short of its target of 50" in " ".join(sized.campaign.warnings)
    assert "None of the gated questions was kept." in empty.campaign.warnings


def test_a_skipped_flip_gate_gives_the_panels_score(calibrated, records):
    records[61]["question"] += " It is before noon."

    reason = calibrated().entries["q61"].verdict.reason

    assert reason.startswith("1 of 6 models picked the key. The flip gate was skipped")


def test_every_holdout_is_measured_and_the_prediction_is_of_the_final_bank(calibrated, tmp_path, agent):
    agent.script = panels.as_agent(0)
    panel = panels.leaderboard(tmp_path / "panel.csv", [1, 2, 3])
    address = f"{agent.url}{uuid.uuid4().hex}"

    run = calibrated(solver=panel, holdout=[panels.leaderboard(tmp_path / "rest.csv", [4, 5]), address])

    campaign = run.campaign
    assert [each.name for each in (campaign.holdout, *campaign.more_holdouts)] == ["model-4", "model-5", address]
    for model, result in zip([4, 5, 0], (campaign.holdout_result, *campaign.more_holdout_results), strict=True):
        right = [panels.pick(model, int(each.question_id[1:])) == each.answer for each in run.final]
        assert (result.after.count, result.after.value) == (len(right), pytest.approx(sum(right) / len(right)))
    assert campaign.cut.predicted.low <= campaign.cut.predicted.value < campaign.holdout_result.before.value


@pytest.mark.slow
def test_a_target_moves_the_cut_and_one_out_of_reach_is_said(calibrated):
    usual, easier, impossible = (calibrated(target_accuracy=each, review_share=0) for each in (None, 0.55, 0))

    assert len(easier.final) > len(usual.final)
    assert easier.campaign.cut.predicted.value == pytest.approx(0.55, abs=0.08)
    assert "target" in " ".join(impossible.campaign.warnings)


@pytest.mark.slow
def test_two_models_hold_nothing_and_point_to_a_checker_which_may_be_recorded(calibrated, records, tmp_path):
    two = panels.leaderboard(tmp_path / "two.csv", [4, 5])
    truth = {each["question_id"]: each["answer"] for each in records} | {"q95": "A", "q62": None}

    alone = calibrated(solver=two)
    checked = calibrated(solver=two, checker=f"recorded:{banks.write(tmp_path / 'truth.json', truth)}")

    assert (STATES[alone.campaign.state], having(alone, "pending_review")) == ("completed", set())
    assert "with a checker" in " ".join(alone.campaign.warnings)
    assert having(checked, "pending_review") == {"q95", "q62"}
    assert final(checked) == final(alone) - {"q95", "q62"}


@pytest.mark.slow
def test_a_recorded_checker_serves_under_strict_and_leaves_new_questions_to_a_person(harden, agent, tmp_path):
    agent.script = lambda request: "rides a horse" if "rides a horse" in request["options"] else None
    said = banks.write(tmp_path / "said.json", {"t1": "B"} | {f"t{number}": "A" for number in range(2, 9)})
    records = [banks.temporal("t1", video_id=tmp_path.name, sub_pattern="semantic_rigidity")]
    section = {"count_no_answer_as_wrong": True, "target_size": 2}

    run = harden(
        records,
        timelines={tmp_path.name: banks.timeline()},
        preset="strict",
        checker=f"recorded:{said}",
        config={"adversarial_filter": section},
    )

    assert final(run) == {"t1"}
    assert [each.verdict.reason for each in run.written] == ["A recorded checker cannot check a new question's key."]


@pytest.mark.slow
def test_a_live_solver_also_goes_through_the_blind_and_flip_gates(calibrated, client, records, agent, tmp_path):
    for number in (61, 63, 67):  # Model 0 misses these.
        record = records[number]
        record["question"] += " It is before noon."
        record["mirror"] = {"question": "And after noon?", "options": record["options"], "answer": panels.pick(2, 0)}
    records[67]["mirror"]["answer"] = "B"
    known = records[69]["options"]["ABCD".index(records[69]["answer"])]
    usual = panels.as_agent(0)

    def script(request):
        if request["view"] == "blind" and known in request["options"]:
            return known
        if request["question_id"] == "q67_mirror":
            return "D"
        return Raw(400) if request["question_id"] == "q63_mirror" and is_down else usual(request)

    agent.script, is_down = script, True
    solvers = [f"{agent.url}{uuid.uuid4().hex}", panels.leaderboard(tmp_path / "others.csv", range(1, 6))]

    paused = calibrated(solver=solvers)
    assert (PAUSE_CAUSES[paused.campaign.pause_cause], having(paused, "undecided")) == ("errors", {"q63"})
    is_down = False
    run = calibrated(solver=solvers)

    assert (having(run, "filtered_blind"), having(run, "filtered_no_flip")) == ({"q69"}, {"q61", "q63"})
    assert client.report(run.id).overall.answered == 100  # The panel answered what the later gates dropped, too.
    assert {"q60", "q67"} <= final(run)  # The live solver alone gets q60 right.
    assert {agent.asked[name] for name in panels.ids(range(100))} == {1}


@pytest.mark.slow
def test_new_questions_go_to_the_whole_panel(harden, agent, tmp_path):
    agent.script = lambda request: None if request["view"] == "blind" else "A"
    records = banks.plain(4, video_id=tmp_path.name)
    solvers = [f"{agent.url}{uuid.uuid4().hex}" for _ in range(3)]

    run = harden(
        records,
        timelines={tmp_path.name: banks.timeline()},
        solver=solvers,
        preset="calibrated",
        rounds=2,
        target_size=6,
    )

    assert run.written
    for entry in run.written:
        assert agent.asked[entry.question.question_id] == 3
        assert not entry.verdict.kept  # They are right, or agree against a key that nobody has checked.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "basic", "solver": "local"}, "--preset calibrated"),
        ({"target_accuracy": 20}, "such as 0.2"),
        ({"review_share": float("nan")}, "review_share"),
        ({"config": {"adversarial_filter": {"count_no_answer_as_wrong": True}}}, "never counts no answer"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(calibrated, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        calibrated(**options)


def test_a_panel_model_is_refused_as_a_holdout_whatever_file_it_comes_from(calibrated, tmp_path):
    alone = banks.write(tmp_path / "other.json", {f"q{number}": panels.pick(2, number) for number in range(100)})

    with pytest.raises(InvalidInputError, match="other is at the gates, as model-2"):
        calibrated(holdout=f"recorded:{alone}")
