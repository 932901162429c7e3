"""The strict preset, panels and held-out solvers, through the real services."""

from collections import Counter

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.names import PAUSE_CAUSES, STATES, VERDICTS
from hardbank.v1 import review_pb2
from tests.support import banks
from tests.support.agent import Raw
from tests.support.scripts import asking, roles

RECORD = banks.with_mirror(banks.temporal("t"))
HORSE, KEY, MIRROR_KEY, TRENCH = RECORD["options"]


def plays(agent, **picks):
    """Gives these option texts in turn, by view, and on the mirror those of `mirror`. The last is repeated."""
    left = {view: list(texts) for view, texts in picks.items()}

    def script(request):
        on_mirror = request["question_id"].endswith("_mirror")
        texts = left["mirror" if on_mirror and request["view"] == "full" else request["view"]]
        pick = texts.pop(0) if len(texts) > 1 else texts[0]
        return {"answer": pick} if isinstance(pick, list) else pick

    agent.script = script


def views(agent):
    return Counter("mirror" if r["question_id"].endswith("_mirror") else r["view"] for r in agent.requests)


@pytest.fixture
def strict(harden, agent, tmp_path):
    def run(records=None, **options):
        # A person's decision holds for a question in every campaign, so each test has questions of its own.
        own = [record | {"video_id": f"v-{tmp_path.name}"} for record in [RECORD]]
        return harden(records or own, **{"preset": "strict", "checker": agent.url + "checker"} | options)

    return run


GUESSES = {"blind": [HORSE, TRENCH], "evidence": [KEY]}


@pytest.mark.parametrize(
    ("picks", "verdict", "calls"),
    [
        ({"blind": [KEY]}, "filtered_blind", {"blind": 4}),
        (
            GUESSES | {"full": [HORSE], "mirror": [MIRROR_KEY]},
            "passed",
            {"blind": 2, "full": 2, "mirror": 1, "evidence": 2},
        ),
        (
            GUESSES | {"full": [MIRROR_KEY], "mirror": [MIRROR_KEY]},
            "filtered_no_flip",
            {"blind": 2, "full": 2, "mirror": 3},
        ),
        ({"blind": [None], "full": [KEY]}, "filtered_too_easy", {"blind": 2, "full": 3}),
        (GUESSES | {"full": [KEY, None]}, "unanswered", {"blind": 2, "full": 3}),
    ],
)
def test_each_gate_stops_as_soon_as_it_is_sure(strict, agent, picks, verdict, calls):
    plays(agent, **picks)

    run = strict()

    assert (run.counts, views(agent)) == ({verdict: 1}, calls)
    assert len({request["attempt_id"] for request in agent.requests}) == len(agent.requests)


def test_the_trail_gives_the_banks_letters_however_the_options_were_rotated(strict, agent, client):
    plays(agent, **GUESSES, full=[MIRROR_KEY], mirror=[MIRROR_KEY])
    trail = client.explain(strict().id, RECORD["question_id"]).decisions
    said = [each.summary.partition("answered ")[2] for each in trail if f'"{MIRROR_KEY}"' in each.summary]
    assert list(filter(None, said)) == [
        f'C, "{MIRROR_KEY}"{rest}.'
        for rest in (
            "",
            " (shown as B)",
            *(f"{shown} to the mirror" for shown in ("", " (shown as B)", " (shown as A)")),
        )
    ]


def test_the_blind_view_gives_nothing_of_the_video_and_the_checker_gets_evidence_but_no_key(strict, agent):
    plays(agent, **GUESSES, full=[HORSE, TRENCH])
    record = banks.temporal("v1_7", 1, clip={"start": 0, "end": 20}, evidence=[{"start": 0, "end": 2, "text": "B!"}])

    strict([record], timelines={"v1": banks.timeline()}, rounds=1)

    blind, checked = agent.requests[0], agent.requests[-1]
    assert blind.keys() == {"attempt_id", "question_id", "question", "options", "view", "max_steps"}
    assert "v1" not in blind["question_id"]
    assert not any("evidence" in request for request in agent.requests if request["view"] != "evidence")
    assert [part["text"] for part in checked["evidence"]][:3] == [f"She {event}." for event in banks.EVENTS[:3]]


@pytest.mark.parametrize(
    ("said", "why"),
    [(TRENCH, f'it picked "{TRENCH}"'), ([], "no option is right"), (["A", "B"], "several"), (None, "declined")],
)
def test_an_unconfirmed_key_goes_to_review_and_stays_out_of_the_bank(strict, agent, client, said, why):
    plays(agent, blind=[HORSE, TRENCH], full=[HORSE, MIRROR_KEY], evidence=[said])

    run = strict()

    assert (run.counts, run.final) == ({"pending_review": 1}, [])
    assert why in run.entries["t"].verdict.reason
    (review,) = client.reviews.list(campaign_id=run.id)
    assert why in review.reason


def test_keys_that_several_models_dispute_alike_are_reviewed_first(strict, agent, client):
    def script(request):
        agreed = "box 1" in request["question"] or request["view"] == "evidence"
        return "yellow" if agreed else next(each for each in request["options"] if each in ("green", "blue"))

    agent.script = script

    run = strict(banks.plain(2, video_id="disputed", answer="A", sub_pattern="semantic_rigidity"))

    reviews = list(client.reviews.list(campaign_id=run.id))
    assert [review.entry.question.question_id for review in reviews] == ["q1", "q0"]
    assert '2 models agree on "yellow"' in reviews[0].reason


@pytest.mark.parametrize(("on_mirror", "verdict"), [(MIRROR_KEY, "filtered_no_flip"), (TRENCH, "flip_skipped")])
def test_a_written_mirrors_key_is_checked_before_it_is_asked(strict, agent, on_mirror, verdict):
    def script(request):
        if request["view"] != "evidence":
            return HORSE
        return on_mirror if request["question_id"].endswith("_mirror") else KEY

    agent.script = script

    run = strict([banks.temporal("t")], timelines={"v1": banks.timeline()}, rounds=1)

    asked = [r for r in agent.requests if r["question_id"] == "t_mirror" and r["view"] == "full"]
    assert (run.counts, bool(asked)) == ({verdict: 1}, verdict == "filtered_no_flip")


def test_the_local_checker_confirms_catches_and_says_when_it_cannot_tell(strict, agent):
    agent.script = lambda request: next(each for each in request["options"] if each in (HORSE, TRENCH, "red"))
    still = {"sub_pattern": "semantic_rigidity", "video_id": "kitchen"}
    records = [banks.temporal("right", 4, **still), banks.temporal("wrong", 7, answer="C", **still)]
    records += banks.plain(1, answer="B", **still)

    run = strict(records, checker=None, timelines={"kitchen": banks.timeline()}, rounds=1)

    verdicts = {name: entry.verdict for name, entry in run.entries.items()}
    assert [VERDICTS[each.kind] for each in verdicts.values()] == ["passed", "pending_review", "pending_review"]
    assert f'it picked "{banks.EVENTS[6]}"' in verdicts["wrong"].reason
    assert "cannot tell" in verdicts["q0"].reason


def test_the_writers_model_checks_by_default_and_a_warning_says_when_it_is_the_solver(modelled):
    modelled.timeline()
    check = {"reason": "", "right_options": ["A", "B"]}
    modelled.model.script = roles(solver=lambda request: check if request.schema == "Check" else {"answer": "red"})

    run = modelled.harden(banks.plain(1, video_id="v1", answer="C"), solver="once", writer="once", preset="strict")

    assert run.counts == {"pending_review": 1}
    assert any("also the solver" in warning for warning in run.campaign.warnings)
    assert "Evidence:" in asking(modelled.model, "Check")[0].text
    assert run.report.spend_by_role["checker"].calls == 2
    assert "She " not in modelled.model.requests[0].text  # The first call is blind.


def test_with_no_checker_the_report_says_so(strict, agent):
    plays(agent, blind=[HORSE, TRENCH], full=[HORSE, MIRROR_KEY])

    run = strict(checker="none")

    assert run.counts == {"passed": 1}
    assert any("keys were not checked" in caveat for caveat in run.report.caveats)


def test_thresholds_are_settings(strict, agent):
    plays(agent, blind=[KEY])

    strict(config={"adversarial_filter": {"thresholds": {"blind": {"right": 6, "wrong": 1}}}})

    assert views(agent) == {"blind": 6}


def test_what_cannot_work_is_refused_before_any_call(strict, agent, tmp_path):
    recorded = f"recorded:{banks.write(tmp_path / 'said.json', {'t': 'A'})}"
    for options, cause in [
        ({"solver": recorded}, "cannot be asked again"),
        ({"checker": "local"}, "--checker"),
        ({"solver": agent.url, "holdout": agent.url}, "took no part"),
        ({"solver": agent.url, "holdout": agent.url, "solver_revision": "v2"}, "took no part"),
        ({"solver": recorded, "holdout": recorded, "solver_revision": "v2", "preset": "basic"}, "took no part"),
        ({"checker": recorded, "holdout": recorded}, "took no part, and .* is the checker"),
        ({"holdout": [recorded, recorded]}, "--holdout names one solver twice"),
        ({"solver": [agent.url, agent.url]}, "twice"),
        ({"config": {"adversarial_filter": {"thresholds": {"habit": {"sure": 2, "clear": 1}}}}}, "habit needs"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            strict(**options)
    assert not agent.requests


@pytest.mark.slow
def test_an_audit_sample_holds_nothing_up_and_gives_an_error_rate(strict, agent, client):
    agent.script = lambda request: "red" if request["view"] == "evidence" else "blue"

    run = strict(banks.plain(8, video_id="audited", answer="A"), audit_sample=4)

    assert (STATES[run.campaign.state], len(run.final), run.report.audit.asked) == ("completed", 8, 4)
    sample = list(client.reviews.list(campaign_id=run.id))
    assert {review.purpose for review in sample} == {review_pb2.REVIEW_PURPOSE_AUDIT}
    for review, action in zip(sample, ["approve", "approve", "approve", "reject"], strict=True):
        client.reviews.complete(review.review_id, action, reviewer="tester")
    unsampled = ({*run.entries} - {review.entry.question.question_id for review in sample}).pop()
    chosen = client.reviews.request(unsampled, "It looks odd.", campaign_id=run.id, purpose="audit")
    client.reviews.complete(chosen.review_id, "reject")
    report = client.report(run.id)
    errors = report.audit.error_rate
    assert (errors.count, errors.value, report.overall.kept) == (4, 0.25, 8)
    assert (errors.low, errors.high) == pytest.approx((0.0456, 0.6994), abs=1e-4)


def test_a_panel_drops_by_its_rule_and_asks_no_more_than_it_must(harden, tmp_path):
    # Question n is answered rightly by the first n solvers.
    said = [{f"q{n}": "A" if n > place else "B" for n in range(4)} for place in range(3)]
    panel = [f"recorded:{banks.write(tmp_path / f'{place}.json', each)}" for place, each in enumerate(said)]

    run = harden(banks.plain(4, answer="A"), solver=panel, panel="majority", fresh=True)

    assert [question.question_id for question in run.final] == ["q0", "q1"]
    assert run.calls.attempts_made == 9


def test_a_held_out_solver_is_measured_before_and_after_and_decides_nothing(harden, agent, tmp_path):
    said = {"q0": "A", "q1": "B", "q2": "A", "q3": "A", "q4": "A", "q5": None}

    run = harden(banks.plain(6), holdout=f"recorded:{banks.write(tmp_path / 'said.json', said)}")

    held = run.campaign.holdout_result
    assert run.counts == {"filtered_too_easy": 2, "passed": 4}
    assert (held.before.count, held.before.value, held.unanswered_before) == (5, 0.6, 1)
    assert (held.after.count, held.after.value, held.unanswered_after) == (3, pytest.approx(1 / 3), 1)
    assert held.after.low < 1 / 3 < held.after.high


def test_a_held_out_solvers_outage_is_never_a_miss(harden, agent, tmp_path):
    solver = f"recorded:{banks.write(tmp_path / 'said.json', {'q0': 'B', 'q1': 'A'})}"
    agent.script = lambda request: Raw(400) if request["question_id"] == "q1" else "A"
    assert PAUSE_CAUSES[harden(banks.plain(2), solver=solver, holdout=agent.url).campaign.pause_cause] == "errors"
    agent.script = lambda request: "B"

    run = harden(banks.plain(2), solver=solver, holdout=agent.url)

    assert (run.campaign.holdout_result.after.value, agent.asked) == (1, {"q0": 1, "q1": 2})


@pytest.mark.slow
def test_the_report_shows_a_shortcut_that_hardening_made_and_how_the_mix_shifted(harden):
    records = [each | {"task_type": "gone" if each["answer"] != "D" else "left"} for each in banks.plain(240)]

    run = harden([each | {"answer": "A"} if each["task_type"] == "gone" else each for each in records])

    findings = run.campaign.findings
    assert [each.name for each in findings.shortcuts_after.shortcuts if each.beats_chance] == [
        "key_position",
        "longest_option",
        "options_alone",
    ]
    assert (findings.task_types.distance, findings.task_types.groups_lost) == (0.75, 1)
    assert "commonest position scores 100.0%" in " ".join(run.campaign.warnings)
    assert '"gone" went from 75% to 0%' in " ".join(run.campaign.warnings)


def test_new_keys_take_the_positions_that_the_bank_has_least_of(harden, agent):
    agent.script = lambda request: None
    cues = banks.timeline()
    section = {"count_no_answer_as_wrong": True, "target_size": 5}

    run = harden(
        banks.plain(2, video_id="v1", answer="A"), timelines={"v1": cues}, config={"adversarial_filter": section}
    )

    assert sorted(entry.question.answer for entry in run.written) == ["B", "C", "D"]


def test_a_recorded_holdout_says_nothing_of_reworded_or_rejected_invalid_questions(harden, client, tmp_path):
    records = banks.plain(4, video_id=f"v-{tmp_path.name}")
    records[3]["answer"] = "NA"
    holdout = f"recorded:{banks.write(tmp_path / 'said.json', dict.fromkeys(['q0', 'q1', 'q2', 'q3'], 'B'))}"
    first = harden(records)
    reworded = first.entries["q1"].question
    reworded.question = "Which colour is the lid?"
    for question_id, action, question in (("q3", "reject", None), ("q1", "modify", reworded)):
        review = client.reviews.request(question_id, "It looks odd.", campaign_id=first.id)
        client.reviews.complete(review.review_id, action, question=question)

    held = harden(records, holdout=holdout).campaign.holdout_result

    assert (held.after.count, held.after.value, held.unanswered_after) == (1, 0, 1)


def test_a_hardening_campaigns_metrics_are_the_first_solvers_alone(harden, agent, client, tmp_path):
    agent.script = lambda request: "B" if request["question_id"] == "q0" else None
    right = f"recorded:{banks.write(tmp_path / 'said.json', {'q0': 'A', 'q1': 'B'})}"

    run = harden(banks.plain(2), solver=[agent.url, right])

    overall = client.comparisons.metrics(run.id).overall
    assert (overall.pass_rate, overall.availability) == (0, 0.5)
