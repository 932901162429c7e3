"""What the gates decide, given what the models pick."""

from dataclasses import dataclass, field

import pytest

from hardbank.shared import names
from hardbank.shared.domain.thresholds import of_preset
from hardbank.shared.gates.question_run import Policy, QuestionRun, WriterFailedError
from hardbank.shared.gates.registry import VERDICT_LABELS, gates_for
from hardbank.v1 import gates_pb2
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.gates_pb2 import PRESET_BASIC, PRESET_STRICT, Thresholds
from hardbank.v1.question_pb2 import Axis, Mirror, Question
from hardbank.v1.solver_pb2 import AnswerRequest

# Each option is one letter, so a string spells a model's picks. "!" is a failed call, and "?" no answer.
OPTIONS = list("kmxy")  # k is the key, and m the mirror's.
MIRROR = {"question": "What comes after?", "options": OPTIONS, "answer": "B"}


@dataclass
class Model:
    """Picks for the question with its material, for it blind, and for its mirror. It must use up all of them."""

    full: str = ""
    blind: str = ""
    mirror: str = ""
    who: str = "The solver"
    needs_materials: bool = True
    recorded: bool = False
    refusal: str | None = None
    name: str = "scripted"
    orders: list = field(default_factory=list)

    async def request(self, wording, view, cited=()):
        script = "mirror" if isinstance(wording, Mirror) else "blind" if view == "blind" else "full"
        return AnswerRequest(question_id=script, options=wording.options)

    async def ask(self, request, turn):
        script = getattr(self, request.question_id)
        assert script, f"one try too many at {request.question_id}"
        setattr(self, request.question_id, script[1:])
        self.orders.append("".join(request.options))
        if script[0] in "!?":
            return pb.Attempt(outcome=pb.OUTCOME_ERROR if script[0] == "!" else pb.OUTCOME_NO_ANSWER, detail="why")
        return pb.Attempt(outcome=pb.OUTCOME_ANSWERED, choice=list(request.options).index(script[0]))

    async def refuses_mirror(self, *, as_written):
        return self.refusal


async def judged(*panel, preset=PRESET_BASIC, checker=None, draft=None, axis=False, given=None, **settings):
    """`draft` is what the writer gives or raises. Without one, it must not be asked."""

    async def write_mirror():
        assert draft is not None
        if isinstance(draft, Exception):
            raise draft
        return draft

    question = Question(question="What comes before?", options=OPTIONS, answer="A", video_id="v1")
    entry = pb.Entry(question=question, material_id="m1", axis=Axis(name="before/after") if axis or draft else None)
    if given:
        given(entry)
    policy = Policy(of_preset(preset, Thresholds()), **{"panel_rule": gates_pb2.PANEL_RULE_ANY} | settings)
    run = QuestionRun(entry, policy, panel, checker, write_mirror)
    for gate in gates_for(run):
        run.verdict = (await gate.judge(run)).verdict or run.verdict
    assert not any(each.full or each.blind or each.mirror for each in (*panel, checker) if each), "picks left over"
    assert run.verdict.reason and run.verdict.kept == (kind(run.verdict) in ("passed", "flip_skipped"))
    return run.verdict


def kind(verdict):
    return names.VERDICTS[verdict.kind]


def written(**changes):
    return pb.MirrorDraft(mirror=MIRROR | changes)


@pytest.mark.parametrize(
    ("picks", "settings", "expected", "grade"),
    [
        ("k", {}, "filtered_too_easy", pb.GRADE_RIGHT),
        ("x", {}, "passed", pb.GRADE_WRONG),
        ("!", {}, "undecided", pb.GRADE_UNSPECIFIED),
        ("!", {"count_no_answer_as_wrong": True}, "undecided", pb.GRADE_UNSPECIFIED),
        ("!", {"give_up": True}, "unanswered", pb.GRADE_UNSPECIFIED),
        ("?", {}, "unanswered", pb.GRADE_UNSPECIFIED),
        ("?", {"count_no_answer_as_wrong": True}, "passed", pb.GRADE_WRONG),
    ],
)
async def test_the_cheat_gate_with_one_try(picks, settings, expected, grade):
    verdict = await judged(Model(picks), **settings)
    assert (kind(verdict), verdict.grade) == (expected, grade)


@pytest.mark.parametrize(
    ("blind", "full", "expected"),
    [
        ("kkkk", "", "filtered_blind"),
        ("kxkkk", "", "filtered_blind"),
        ("kkkxy", "kkk", "filtered_too_easy"),
        ("xy", "xkkk", "filtered_too_easy"),
        ("xy", "kkxy", "passed"),
        ("?", "xy", "passed"),  # To decline with no material is sound.
        ("kk!", "", "undecided"),
        ("xy", "x!", "undecided"),
        ("xy", "x?", "unanswered"),
    ],
)
async def test_strict_stops_asking_as_soon_as_it_is_sure(blind, full, expected):
    assert kind(await judged(Model(full, blind), preset=PRESET_STRICT)) == expected


async def test_each_race_starts_in_the_banks_order_and_rotates():
    await judged(solver := Model("kkk", "xy"), preset=PRESET_STRICT)
    assert solver.orders == ["kmxy", "mxyk", "kmxy", "mxyk", "xykm"]


@pytest.mark.parametrize(("needs_materials", "blind"), [(True, ""), (False, "xy")])
async def test_with_no_video_only_a_solver_with_sources_of_its_own_is_asked_blind(needs_materials, blind):
    solver = Model("xy", blind, needs_materials=needs_materials)
    verdict = await judged(solver, preset=PRESET_STRICT, given=lambda entry: entry.question.ClearField("video_id"))
    assert kind(verdict) == "passed"


@pytest.mark.parametrize(
    ("rule", "picks", "expected"),
    [
        ("ANY", ["x", "k", ""], "filtered_too_easy"),
        ("ANY", ["x", "y", "x"], "passed"),
        ("ANY", ["!", "k", ""], "filtered_too_easy"),
        ("ANY", ["!", "x", "x"], "undecided"),
        ("ANY", ["?", "x", "x"], "unanswered"),
        ("MAJORITY", ["k", "k", ""], "filtered_too_easy"),
        ("MAJORITY", ["k", "x", "y"], "passed"),
        ("MAJORITY", ["k", "x", "!"], "undecided"),
        ("ALL", ["k", "k", "k"], "filtered_too_easy"),
        ("ALL", ["k", "x", ""], "passed"),
        ("ALL", ["k", "!", "k"], "undecided"),
    ],
)
async def test_a_panel_is_asked_only_as_far_as_its_rule_needs(rule, picks, expected):
    panel_rule = gates_pb2.PanelRule.Value(f"PANEL_RULE_{rule}")
    assert kind(await judged(*map(Model, picks), panel_rule=panel_rule)) == expected


@pytest.mark.parametrize(
    ("on_mirror", "settings", "expected", "mirror_pick"),
    [
        ("x", {}, "filtered_no_flip", "x"),
        ("m", {}, "passed", "m"),
        ("y", {}, "passed", "y"),
        ("?", {}, "flip_skipped", ""),
        ("?", {"count_no_answer_as_wrong": True}, "flip_skipped", ""),
        ("!", {}, "undecided", ""),
        ("!", {"give_up": True}, "unanswered", ""),
    ],
)
async def test_the_flip_gate_with_one_try(on_mirror, settings, expected, mirror_pick):
    verdict = await judged(Model("x", mirror=on_mirror), draft=written(), **settings)
    assert (kind(verdict), verdict.pick, verdict.mirror_pick) == (expected, "x", mirror_pick)
    assert verdict.pair_id and verdict.mirror == Mirror(**MIRROR) and verdict.grade == pb.GRADE_WRONG


@pytest.mark.parametrize(
    ("blind", "full", "on_mirror", "expected"),
    [
        ("xx", "xx", "x", "filtered_no_flip"),
        ("yy", "xx", "xxx", "filtered_no_flip"),
        ("yy", "xx", "m", "passed"),
        ("xx", "xx", "mm", "passed"),
        ("xx", "xx", "mxxx", "filtered_no_flip"),
        ("mm", "xy", "", "passed"),  # Scattered misses are no habit, so no mirror is written.
    ],
)
async def test_strict_weighs_a_habit_over_all_its_picks(blind, full, on_mirror, expected):
    draft = written() if on_mirror else None
    assert kind(await judged(Model(full, blind, on_mirror), preset=PRESET_STRICT, draft=draft, axis=True)) == expected


async def test_a_mirror_is_shown_in_the_originals_order():
    verdict = await judged(solver := Model("x", mirror="x"), draft=written(options=list("yxmk"), answer="C"))
    assert (solver.orders, verdict.mirror.answer) == (["kmxy", "kmxy"], "B")


@pytest.mark.parametrize(
    ("solver", "draft", "given", "why"),
    [
        (Model("x"), pb.MirrorDraft(decline_reason="no such event"), None, "no such event"),
        (Model("x"), written(answer="A"), None, "the same as the original's"),
        (Model("x"), written(options=list("kmzy")), None, "not among its options"),
        (Model("x", refusal="it is recorded"), None, None, "it is recorded"),
        (Model("x"), None, lambda entry: entry.ClearField("material_id"), "no material"),
        (Model("?"), None, None, "no first pick"),
    ],
)
async def test_without_a_valid_mirror_the_question_stays_and_says_why(solver, draft, given, why):
    verdict = await judged(solver, draft=draft, axis=True, given=given, count_no_answer_as_wrong=True)
    assert kind(verdict) == "flip_skipped" and why in verdict.reason


async def test_the_banks_own_mirror_needs_no_writer_and_no_check():
    verdict = await judged(
        Model("x", mirror="m"),
        checker=Model("kk"),
        axis=True,
        given=lambda entry: entry.question.mirror.CopyFrom(Mirror(**MIRROR)),
    )
    assert kind(verdict) == "passed"


@pytest.mark.parametrize(("give_up", "expected"), [(False, "undecided"), (True, "unanswered")])
async def test_a_writers_failure_keeps_nothing(give_up, expected):
    assert kind(await judged(Model("x"), draft=WriterFailedError("503"), give_up=give_up)) == expected


@pytest.mark.parametrize(("on_mirror", "expected"), [("m", "pending_review"), ("x", "filtered_no_flip")])
async def test_a_writer_that_asks_for_a_person_holds_only_what_would_be_kept(on_mirror, expected):
    draft = written()
    draft.critique.review_reason, draft.critique.review_urgency = "Two events overlap.", pb.URGENCY_HIGH
    verdict = await judged(Model("x", mirror=on_mirror), draft=draft)
    assert (kind(verdict), verdict.review_urgency == pb.URGENCY_HIGH) == (expected, expected == "pending_review")


@pytest.mark.parametrize(
    ("checks", "expected", "priority"),
    [
        ("kk", "passed", 0),
        ("kyk", "passed", 0),
        ("xx", "pending_review", 2),  # With the solver's pick.
        ("yy", "pending_review", 1),
        ("??", "pending_review", 1),
        ("k!", "undecided", 0),
    ],
)
async def test_the_key_check_fails_closed(checks, expected, priority):
    verdict = await judged(Model("x"), checker=Model(checks))
    assert (kind(verdict), verdict.review_priority) == (expected, priority)


async def test_a_dropped_question_is_not_checked():
    assert kind(await judged(Model("k"), checker=Model())) == "filtered_too_easy"


@pytest.mark.parametrize(
    ("checker", "on_mirror", "expected"),
    [
        (Model("kk", mirror="mm"), "m", "passed"),
        (Model(mirror="mm"), "x", "filtered_no_flip"),
        (Model("kk", mirror="xx"), "", "flip_skipped"),
        (Model(mirror="!"), "", "undecided"),
    ],
)
async def test_a_written_mirror_is_asked_only_once_its_key_is_confirmed(checker, on_mirror, expected):
    assert kind(await judged(Model("x", mirror=on_mirror), checker=checker, draft=written())) == expected


def test_every_verdict_has_one_label():
    assert sorted(VERDICT_LABELS) == sorted(names.VERDICTS.values())
