"""A campaign's state machine: every state by every event, and then the rounds, refills and closing."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.evaluate import events
from hardbank.services.orchestrator.harden import events as hardening
from hardbank.shared.calls.spending import BUDGET
from hardbank.shared.errors import (
    CallFailedError,
    DiskFullError,
    HaltedError,
    HardbankError,
    InvalidInputError,
    PreconditionError,
    UnavailableError,
)
from hardbank.shared.names import PAUSE_CAUSES, STAGES, STATES
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.evaluation_pb2 import LINE_ACCELERATED, LINE_OFFICIAL
from hardbank.v1.model_pb2 import CallLimits
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.report_pb2 import Funnel

STATE, STAGE, CAUSE = ({name: value for value, name in names.items()} for names in (STATES, STAGES, PAUSE_CAUSES))
RECORDED = {"predictions_id": "p-1"}
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def campaign_in(state="running", stage="gates", *, round=1, cause=None, rounds=3, materials="s-1", **fields):
    """A hardening campaign in its first run, which aims at ten questions."""
    cause = cause or ("requested" if state in ("pausing", "paused") else None)
    settings = {"max_rounds": rounds, "difficulty_warn_threshold": 0.85}
    return pb.Campaign(
        campaign_id="c-1",
        run=1,
        state=STATE[state],
        pause_cause=CAUSE.get(cause),
        checkpoint={"round": round, "stage": STAGE[stage]},
        harden={"settings": settings, "material_set_id": materials},
        target_size=10,
        **fields,
    )


def checkpoint(campaign):
    return f"{STAGES[campaign.checkpoint.stage]} {campaign.checkpoint.round}"


def position(campaign):
    """The checkpoint while it runs, and otherwise the state."""
    return checkpoint(campaign) if STATES[campaign.state] == "running" else STATES[campaign.state]


def publish(campaign, deficit=0, accuracy=None, **verdicts):
    lifecycle.gated(campaign)
    hardening.published(campaign, Bank(bank_id="b-2"), Funnel(accuracy=accuracy), Funnel(verdicts=verdicts), deficit)


def refill(campaign, wanted, written=None, **reasons):
    written = wanted if written is None else written
    done = pb.Refill(round=campaign.checkpoint.round, wanted=wanted, written=written, decline_reasons=reasons)
    hardening.refilled(campaign, done)


def resume(campaign, **options):
    lifecycle.resume(campaign, CallLimits(), **options)


def in_run(event, *arguments, **fields):
    """The event as the first run of the workflow sends it."""
    return partial(lifecycle.if_current_run, 1, lambda campaign: event(campaign, *arguments, **fields))


EVENTS = {
    "pause": lifecycle.pause,
    "resume": resume,
    "cancel": lifecycle.cancel,
    "interrupt": lifecycle.interrupt,
    "abandon": lifecycle.abandon,
    "hand_over": lifecycle.hand_over,
    "drained": lifecycle.stop_if_asked,
    "reviewed": partial(lifecycle.reviewed, run=1),
    "reviewed_late": partial(lifecycle.reviewed, run=0),
    "outage_over": partial(lifecycle.auto_resume, cause=pb.PAUSE_CAUSE_UNAVAILABLE),
    "call_failed": in_run(lifecycle.on_failure, CallFailedError("500")),
    "unavailable": in_run(lifecycle.on_failure, UnavailableError("down")),
    "halted": in_run(lifecycle.on_failure, HaltedError("no quota")),
    "broke": in_run(lifecycle.on_failure, HardbankError("a bug")),
    "crashed_halted": in_run(lifecycle.crashed, DiskFullError("full")),
    "published_full": in_run(publish),
    "published_short": in_run(publish, deficit=2),
    "published_error": in_run(publish, undecided=1),
    "published_held": in_run(publish, pending_review=1),
    "refilled_none": in_run(refill, 2, 0),
    "compared": in_run(events.compared, []),
}

# "." changes nothing at all, "no" is refused and changes nothing, and "+" starts a new run.
TRANSITIONS = """
                 running    pausing    cancelling  paused     waiting    failed     cancelled  completed  expired
pause            pausing    .          no          .          paused     .          no         no         no
resume           running+   running+   no          running+   running+   running+   no         no         no
cancel           cancelling cancelling cancelling  cancelled  cancelled  cancelled  cancelled  no         no
interrupt        pausing    .          .           .          .          .          .          .          .
abandon          paused     paused     cancelled   .          .          .          .          .          .
hand_over        running+   .          .           .          .          .          .          .          .
drained          .          paused     cancelled   .          .          .          .          .          .
reviewed         .          .          .           .          running+   .          .          .          .
reviewed_late    .          .          .           .          .          .          .          .          .
outage_over      .          .          .           .          .          .          .          .          .
call_failed      paused     paused     cancelled   .          .          .          .          .          .
unavailable      paused     paused     cancelled   .          .          .          .          .          .
halted           pausing    paused     cancelled   .          .          .          .          .          .
broke            failed     paused     cancelled   .          .          .          .          .          .
crashed_halted   paused     paused     cancelled   .          .          .          .          .          .
published_full   completed  completed  cancelled   .          .          .          .          .          .
published_short  running    paused     cancelled   .          .          .          .          .          .
published_error  paused     paused     cancelled   .          .          .          .          .          .
published_held   waiting    paused     cancelled   .          .          .          .          .          .
refilled_none    completed  completed  cancelled   .          .          .          .          .          .
compared         completed  completed  cancelled   .          .          .          .          .          .
"""
COLUMNS, *ROWS = map(str.split, TRANSITIONS.replace("waiting", "waiting_for_review").strip().splitlines())


def outcome(state, event):
    """The cell of the table, as the code has it."""
    campaign = campaign_in(state)
    try:
        event(campaign)
    except PreconditionError as refusal:
        assert (refusal.reason, campaign) == ("WRONG_STATE", campaign_in(state))
        assert f"c-1 is {state}, so it cannot be" in str(refusal)
        return "no"
    return "." if campaign == campaign_in(state) else STATES[campaign.state] + "+" * (campaign.run - 1)


def test_the_table_has_every_state_and_event():
    assert (set(COLUMNS), [row[0] for row in ROWS]) == (set(STATE), list(EVENTS))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_each_event_in_each_state(row):
    event, *cells = row

    assert {state: outcome(state, EVENTS[event]) for state in COLUMNS} == dict(zip(COLUMNS, cells, strict=True))


def test_only_the_current_run_of_a_working_campaign_has_a_step_to_take():
    labels = {state: lifecycle.label(campaign_in(state, round=2), 1) for state in STATE}

    assert {state: label for state, label in labels.items() if label} == dict.fromkeys(
        ("running", "pausing", "cancelling"), "round 2 gates"
    )
    assert [state for state in STATE if not lifecycle.should_stop(campaign_in(state), 1)] == ["running"]


def test_a_run_that_was_taken_over_must_stop_and_can_change_nothing():
    campaign = campaign_in()
    lifecycle.take_over(campaign)

    EVENTS["published_full"](campaign)

    assert (position(campaign), lifecycle.label(campaign, 1)) == ("gates 1", "")
    assert [lifecycle.should_stop(campaign, run) for run in (1, 2)] == [True, False]


@pytest.mark.parametrize(
    ("error", "stage", "expected"),
    [
        (CallFailedError("why"), "refill", ("paused", "errors", "refill 1")),
        (UnavailableError("why"), "gates", ("paused", "unavailable", "gates 1")),
        (HaltedError("why"), "refill", ("paused", "provider", "refill 1")),
        (HaltedError("why", reason=BUDGET), "caption", ("paused", "budget", "caption 1")),
        (DiskFullError("why"), "check", ("paused", "disk_full", "check 1")),
        # What the gates have settled is published first.
        (HaltedError("why", reason=BUDGET), "gates", ("pausing", "budget", "publish 1")),
        (InvalidInputError("why"), "check", ("failed", None, "check 1")),
    ],
)
def test_a_failure_stops_it_with_its_cause(error, stage, expected):
    campaign = campaign_in(stage=stage)

    lifecycle.on_failure(campaign, error)

    assert (STATES[campaign.state], PAUSE_CAUSES.get(campaign.pause_cause), checkpoint(campaign)) == expected
    assert "why" in campaign.state_reason


@pytest.mark.parametrize("over", ["interrupted", "unavailable"])
@pytest.mark.parametrize("cause", CAUSE)
def test_it_resumes_by_itself_only_when_its_own_cause_is_over_and_nobody_has_paused_it(cause, over):
    left, held = (campaign_in("paused", cause=cause, give_up=True) for _ in range(2))
    lifecycle.pause(held)

    for campaign in (left, held):
        lifecycle.auto_resume(campaign, CAUSE[over])

    assert (position(left), left.give_up) == ("gates 1" if cause == over else "paused", True)
    assert position(held) == "paused"


@pytest.mark.parametrize("stage", STAGE)
def test_resuming_goes_on_from_the_checkpoint_but_publishes_only_after_the_gates(stage):
    campaign = campaign_in("paused", stage, round=2, state_reason="Paused.", give_up=True)

    resume(campaign)

    assert position(campaign) == f"{'gates' if stage == 'publish' else stage} 2"
    assert (campaign.state_reason, campaign.pause_cause, campaign.give_up) == ("", 0, False)


def test_resuming_changes_only_the_limits_that_are_given():
    campaign = campaign_in("paused", limits=CallLimits(concurrency=2, max_calls=5))

    lifecycle.resume(campaign, CallLimits(max_calls=9), give_up=True)

    assert (campaign.limits.concurrency, campaign.limits.max_calls, campaign.give_up) == (2, 9, True)


def test_a_cap_on_cost_is_refused_for_a_model_with_no_prices():
    campaign = campaign_in("paused", writer={"name": "free", "metered": True})

    with pytest.raises(InvalidInputError, match="profile of free"):
        lifecycle.resume(campaign, CallLimits(max_cost=1))
    assert (position(campaign), campaign.run) == ("paused", 1)


class TestStarting:
    def test_it_gives_each_warning_of_its_models_once(self):
        campaign = pb.Campaign(solver={"warnings": ["a", "b"]}, writer={"warnings": ["a"]})

        lifecycle.start(campaign)

        assert (position(campaign), campaign.run, campaign.warnings) == ("check 1", 1, ["a", "b"])

    def test_captions_come_first_and_replace_the_materials(self):
        campaign = pb.Campaign(captioner={"name": "eyes"}, material_set_id="s-1")

        lifecycle.start(campaign)
        assert (position(campaign), campaign.material_set_id) == ("caption 1", "s-1")
        hardening.captioned(campaign, "s-2", ["dark"])

        assert (position(campaign), campaign.material_set_id, campaign.warnings) == ("check 1", "s-2", ["dark"])

    @pytest.mark.parametrize(("given", "target"), [(None, 7), (3, 3), (50, 50)])
    def test_the_target_is_the_number_of_gated_questions_unless_it_is_set(self, given, target):
        campaign = pb.Campaign(harden={"settings": {"target_size": given}}, progress={"done": 7})

        hardening.checked(campaign, 7, ["odd"])

        assert (campaign.target_size, checkpoint(campaign), campaign.progress.done) == (target, "gates 1", 0)
        assert campaign.warnings == ["odd"]


class TestRounds:
    @pytest.mark.parametrize(
        ("given", "result", "expected", "why_short"),
        [
            ({}, {"deficit": 0}, "completed", None),
            ({}, {"deficit": -3}, "completed", None),
            ({}, {"deficit": 4}, "refill 2", None),
            ({"round": 2}, {"deficit": 4}, "refill 3", None),
            ({"round": 3}, {"deficit": 4}, "completed", "it has had its 3 rounds"),
            ({"rounds": 1}, {"deficit": 4}, "completed", "it has had its 1 round."),
            ({"materials": ""}, {"deficit": 4}, "completed", "there are no materials"),
            ({"solver": RECORDED}, {"deficit": 4}, "completed", "a recorded solver"),
            ({"panel": [{}, RECORDED]}, {"deficit": 4}, "completed", "a recorded solver"),
            ({}, {"deficit": 4, "undecided": 1}, "paused", None),
            ({}, {"deficit": 0, "undecided": 1, "pending_review": 1}, "paused", None),
            ({}, {"deficit": 4, "pending_review": 1}, "refill 2", None),
            ({}, {"deficit": 0, "pending_review": 1}, "waiting_for_review", None),
            ({"round": 3}, {"deficit": 4, "pending_review": 1}, "waiting_for_review", None),
            ({"round": 3}, {"deficit": 4, "rejected": 1}, "refill 4", None),
            ({"materials": ""}, {"deficit": 4, "rejected": 1}, "completed", "there are no materials"),
        ],
    )
    def test_what_follows_a_round(self, given, result, expected, why_short):
        campaign = campaign_in(**given)

        publish(campaign, **result)

        assert (position(campaign), campaign.output_bank.bank_id) == (expected, "b-2")
        assert len(campaign.warnings) == bool(why_short)
        assert not why_short or f"4 short of its target of 10, because {why_short}" in campaign.warnings[0]

    def test_errors_leave_the_round_unfinished_and_drop_the_figures_of_the_earlier_bank(self):
        campaign = campaign_in(round=2, rounds_finished=1, findings={}, holdout_result={})

        publish(campaign, deficit=4, accuracy=1, undecided=2)

        assert (PAUSE_CAUSES[campaign.pause_cause], checkpoint(campaign)) == ("errors", "gates 2")
        assert "2 questions undecided" in campaign.state_reason
        assert (campaign.rounds_finished, campaign.warnings) == (1, [])
        assert not any(map(campaign.HasField, ("findings", "holdout_result", "round_accuracy")))

    def test_a_pause_on_request_is_not_put_down_to_errors(self):
        campaign = campaign_in("pausing")

        publish(campaign, undecided=2)

        assert PAUSE_CAUSES[campaign.pause_cause] == "requested"

    @pytest.mark.parametrize(("accuracy", "warned"), [(None, False), (0, False), (0.85, False), (0.86, True)])
    def test_accuracy_above_the_threshold_warns(self, accuracy, warned):
        campaign = campaign_in(round=2, rounds_finished=1, round_accuracy=0.5)

        publish(campaign, accuracy=accuracy)

        assert (campaign.round_accuracy if campaign.HasField("round_accuracy") else None) == accuracy
        assert ["round 2 are too easy" in warning for warning in campaign.warnings] == [True] * warned

    def test_a_round_that_is_published_again_keeps_its_first_accuracy(self):
        campaign = campaign_in()
        publish(campaign, accuracy=0.2, pending_review=1)
        lifecycle.reviewed(campaign, 1)
        assert position(campaign) == "gates 1"

        publish(campaign, accuracy=0.9)

        assert (position(campaign), campaign.round_accuracy, campaign.warnings) == ("completed", 0.2, [])

    def test_a_decision_during_publishing_sends_it_back_to_the_gates(self):
        campaign = campaign_in(stage="publish", round=2)

        hardening.reopened(campaign)

        assert position(campaign) == "gates 2"

    @pytest.mark.parametrize(
        ("written", "held", "expected", "warning"),
        [
            (4, 0, "gates 2", None),
            (1, 0, "gates 2", "For round 2, only 1 of 4 were written: d (3 videos); a (1 video); b (1 video)."),
            (0, 0, "completed", "4 short of its target of 10, because no more questions could be written: d (3"),
            (0, 1, "publish 1", None),
        ],
    )
    def test_what_follows_a_refill(self, written, held, expected, warning):
        campaign = campaign_in(stage="refill", round=2, rounds_finished=1, pending_reviews=held)

        refill(campaign, 4, written, c=1, b=1, a=1, d=3)

        assert (position(campaign), [each.written for each in campaign.refills]) == (expected, [written])
        assert campaign.checkpoint.round == (2 if written else 1)
        assert [warning in each for each in campaign.warnings] == [True] * bool(warning)


class TestClosing:
    """Each step is a publication, a refill of so many questions, or the last decision of a reviewer."""

    @pytest.mark.parametrize(
        ("rounds", "steps", "last_warning"),
        [
            pytest.param(
                5,
                [({"pending_review": 1}, "waiting_for_review"), ("decided", "gates 1"), ({}, "completed")],
                None,
                id="an approval needs no refill",
            ),
            pytest.param(
                1,
                [
                    ({"pending_review": 1}, "waiting_for_review"),
                    ("decided", "gates 1"),
                    ({"deficit": 1, "rejected": 1}, "refill 2"),
                    (1, "gates 2"),
                    ({"rejected": 1}, "completed"),
                ],
                None,
                id="a rejection is replaced although no round is left",
            ),
            pytest.param(
                5,
                [
                    ({"pending_review": 1}, "waiting_for_review"),
                    ("decided", "gates 1"),
                    ({"deficit": 1, "rejected": 1}, "refill 2"),
                    (1, "gates 2"),
                    ({"pending_review": 1, "rejected": 1}, "waiting_for_review"),
                    ("decided", "gates 2"),
                    ({"deficit": 1, "rejected": 2}, "completed"),
                ],
                "1 short of its target of 10, because it has had its closing refill",
                id="there is one closing refill although rounds are left",
            ),
            pytest.param(
                1,
                [
                    ({"deficit": 3, "pending_review": 1}, "waiting_for_review"),
                    ("decided", "gates 1"),
                    ({"deficit": 3}, "completed"),
                ],
                "3 short of its target of 10, because it has had its 1 round",
                id="what the gates cost gets no closing refill",
            ),
            pytest.param(
                2,
                [
                    ({"deficit": 3, "rejected": 1}, "refill 2"),
                    (3, "gates 2"),
                    ({"deficit": 2, "rejected": 1}, "completed"),
                ],
                "2 short of its target of 10, because it has had its 2 rounds",
                id="a rejection that a round replaced is not replaced again",
            ),
            pytest.param(
                5,
                [
                    ({"deficit": 2, "pending_review": 1}, "refill 2"),
                    (0, "publish 1"),
                    ({"deficit": 2, "pending_review": 1}, "waiting_for_review"),
                    ("decided", "gates 1"),
                    ({"deficit": 2}, "completed"),
                ],
                "2 short of its target of 10, because no more questions could be written",
                id="a writer that has nothing left is not asked again",
            ),
        ],
    )
    def test_reviews_end(self, rounds, steps, last_warning):
        campaign, deficit = campaign_in(rounds=rounds), 0

        for step, expected in steps:
            if step == "decided":
                lifecycle.reviewed(campaign, campaign.run)
            elif isinstance(step, int):
                refill(campaign, deficit, step)
            else:
                deficit = step.get("deficit", 0)
                publish(campaign, **step)
            assert position(campaign) == expected, step

        assert [last_warning in each for each in campaign.warnings] == [True] * bool(last_warning)
        assert checkpoint(campaign) == f"publish {campaign.rounds_finished}"


class TestAnEvaluation:
    @pytest.mark.parametrize(
        ("line", "offsets", "expected"),
        [
            (LINE_OFFICIAL, [0], [("ask 1", 0)]),
            (LINE_OFFICIAL, [0, 0, 50, 100], [("ask 1", 0), ("wait 1", 50), ("wait 1", 100)]),
            (LINE_OFFICIAL, [20], [("wait 1", 20)]),
            (LINE_ACCELERATED, [0, 50, 100], [("ask 1", 0), ("wait 1", 2.5), ("wait 1", 5)]),
        ],
    )
    def test_each_offset_is_due_from_the_start_however_late_the_one_before(self, line, offsets, expected):
        plan = {"window_seconds": 100, "entries": [{"offset_seconds": offset} for offset in offsets]}
        campaign, late = pb.Campaign(evaluate={"line": line, "plan": plan}, create_time=NOON), Timestamp()
        late.FromDatetime(NOON + timedelta(days=1))
        lifecycle.start(campaign)

        events.checked(campaign, ["odd"])
        for step, seconds in expected:
            assert not campaign.evaluation.HasField("measured_time")
            assert position(campaign) == step
            assert campaign.evaluation.due_time.ToDatetime(UTC) == NOON + timedelta(seconds=seconds)
            events.due(campaign, ["late"])
            assert position(campaign) == "ask 1"
            events.asked(campaign, late)

        assert (position(campaign), campaign.evaluation.measured_time) == ("analyse 1", late)
        assert (campaign.evaluation.HasField("due_time"), campaign.warnings) == (False, ["odd", "late"])

    def test_analysis_and_comparison_end_it_and_their_warnings_are_kept(self):
        campaign = campaign_in(stage="analyse")

        events.analysed(campaign, ["no analyst"])
        assert position(campaign) == "compare 1"
        events.compared(campaign, ["no baseline"])

        assert (position(campaign), campaign.state_reason) == ("completed", "Its whole plan was asked.")
        assert campaign.warnings == ["no analyst", "no baseline"]
