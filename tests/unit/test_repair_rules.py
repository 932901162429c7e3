"""What keeps a repair's key and fairness, and which versions of a question are repaired or kept."""

import pytest

from hardbank.services.mirror_gen.critique import Draft, judged
from hardbank.services.mirror_gen.repair_rules import RepairRules, is_near_copy
from hardbank.services.orchestrator.harden import repair_plan
from hardbank.services.orchestrator.harden.refill_plan import Briefs, RefillPlan
from hardbank.shared.domain.axes import AxisTable
from hardbank.shared.domain.questions import key_text
from hardbank.shared.domain.repairs import why_unrepairable
from hardbank.shared.domain.verdicts import decided, is_confirmed, problems
from hardbank.shared.gates.repair import NOT_LISTED
from hardbank.shared.gates.repair import tests as checks_of
from hardbank.shared.names import VERDICTS
from hardbank.v1.mirror_gen_pb2 import JudgedQuestion, RepairQuestionRequest
from hardbank.v1.question_pb2 import Mirror, Question
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, Entry, Repair

KINDS = {name: kind for kind, name in VERDICTS.items()}
WORDING = "What does the thirsty woman do right after she sits down?"
OLD = ["feeds the cat", "fills a glass", "locks the door"]
NEW = ["waters a plant", "rinses a mug"]


def rules(verdict="filtered_too_easy", mirror_key="", **fields):
    parent = Question(question_id="q1", question=WORDING, options=OLD, answer="B", **fields)
    history = [JudgedQuestion(wording=Mirror(question=WORDING, options=OLD, answer="B"), verdict=KINDS[verdict])]
    return RepairRules(RepairQuestionRequest(question=parent, history=history, max_options=4, mirror_key=mirror_key))


def faults(repair, wording, distractors):
    return " ".join(problems(judged(repair.scores(Draft(repair.assemble(wording, distractors), ())), 1)))


@pytest.mark.parametrize(
    ("option", "key", "expected"),
    [
        ("Fills the glass.", "fills a glass", True),
        ("fills a glass slowly", "fills a glass", True),
        ("a glass", "fills a glass", True),
        ("the refrigerater", "refrigerator", True),
        ("3 cups", "three cup", True),
        ("Ｃups", "cup", True),
        ("well-known", "well known", True),
        ("红色的", "红色", True),
        ("does not sing", "sing", False),
        ("sits, then eats", "eats, then sits", False),
        ("turns left", "turns right", False),
        ("-1", "1", False),
        ("1.5", "15", False),
        ("10000", "10001", False),
        ("x - y", "x + y", False),
        ("x + 1", "x", False),
        ("hypotension", "hypertension", False),
    ],
)
def test_a_near_copy_of_the_key_is_told_from_a_close_distractor(option, key, expected):
    assert is_near_copy(option, key) is expected


def test_the_key_and_the_wording_are_not_the_writers_to_change():
    question = rules().assemble("What does she not do?", ["Fills a glass.", *NEW])

    assert (question.question, list(question.options)) == (WORDING, [NEW[0], "fills a glass", NEW[1]])
    assert (key_text(question), faults(rules(), "", NEW)) == ("fills a glass", "")


@pytest.mark.parametrize(
    ("wording", "distractors", "fault"),
    [
        ("What does the woman do right after she sits down?", [], ""),
        ("What does the person do right after she sits down?", NEW, ""),
        ("What does the woman do right before she sits down?", NEW, "keep each word"),
        ("What does the woman not do right after she sits down?", NEW, "keep each word"),
        ("What down sits she after right do woman the does?", NEW, "at least half"),
        ("What does the woman do right after she waters?", NEW, "points at an option"),
        ("", NEW[:1], "give 2 to 3 distractors"),
        ("", [*NEW, "hums", "waves"], "give 2 to 3 distractors"),
        ("", [NEW[0], "none of the above"], "refer to other options"),
        ("", [NEW[0], "fills the glass up"], "says the same as the key"),
        ("", [NEW[0], "hu\u200bms a tune"], "cannot be seen"),
        ("", [NEW[0], NEW[0]], "is repeated"),
        ("", ["Locks the door.", "feeds the cat"], "same as a version that was dropped"),
    ],
)
def test_a_broken_repair_fails_its_rules(wording, distractors, fault):
    found = faults(rules("filtered_blind"), wording, distractors)

    assert fault in found if fault else not found


def test_a_banks_own_mirror_gets_the_new_options_and_is_checked_with_them():
    mirror = Mirror(question=WORDING.replace("after", "before"), options=OLD, answer="C")
    repair = rules("filtered_blind", "locks the door", mirror=mirror)
    assert "must stay" in faults(repair, "", NEW)

    question = repair.assemble("What does the woman do right after she sits down?", ["locks the door", NEW[0]])

    assert (question.question, question.mirror.options) == (WORDING, question.options)
    assert key_text(question.mirror) == "locks the door"
    assert [(each.wording.question, list(each.wording.options)) for each in checks_of(question)[1:]] == [
        (WORDING, ["locks the door", NEW[0], NOT_LISTED]),
        (mirror.question, ["fills a glass", NEW[0], NOT_LISTED]),
    ]


@pytest.mark.parametrize(
    ("wording", "compares"),
    [
        ("Which of these is the largest?", True),
        ("Which colour is shown first?", True),
        ("Of the following, what best describes her?", True),
        ("Which is bigger?", True),
        ("下列哪件事最先发生？", True),
        ("Which guest walks into the forest?", False),
        ("Which animal is bigger than the dog?", False),
        ("What is the tallest tower called?", False),
        ("It was the first day.\n\nWhich cup is red?", False),
    ],
)
def test_the_key_stays_in_view_only_where_its_runner_up_would_become_right(wording, compares):
    _, without_key = checks_of(Question(question=wording, options=OLD, answer="B"))

    assert ("fills a glass" in without_key.wording.question) is compares
    assert "fills a glass" not in without_key.wording.options


@pytest.mark.parametrize(
    ("checker", "expected"),
    [("", False), ("openai:gpt-4o", False), ("openrouter:openai/GPT-4o", False), ("openai:o3", True), ("local", True)],
)
def test_a_writer_does_not_confirm_its_own_key_through_another_provider(checker, expected):
    entry = Entry(question=Question(written_by="openai:gpt-4o"), verdict={"confirmed_by": checker})

    assert is_confirmed(entry) is expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["All of the above", "tea", "milk"], "refers"),
        (["A", "B", "C"], "refers"),
        (["<image 1>", "<image 2>"], "images"),
        (["Yes", "No."], "yes or no"),
        (["tea", "milk", "None of the above"], None),
    ],
)
def test_some_questions_cannot_be_repaired(options, expected):
    why = why_unrepairable(Question(options=options, answer="A"))

    assert expected in why if expected else why is None


def versions(*verdicts, **of_parent):
    found = [Entry(question=Question(question_id="q0"), origin=ORIGIN_INPUT, **{"question_hash": "h"} | of_parent)]
    for number in range(1, len(verdicts)):
        question = Question(question_id=f"q{number}", repaired_from="q0")
        found.append(Entry(question=question, repair=Repair(number=number, parent_hash="h")))
    for entry, name in zip(found, verdicts, strict=True):
        entry.verdict.CopyFrom(decided(KINDS[name], name))
    return found


@pytest.mark.parametrize(
    ("entries", "repaired", "stay_pruned", "withdrawn"),
    [
        (versions("filtered_blind"), True, set(), []),
        (versions("unanswered"), False, set(), []),
        (versions("filtered_too_easy", "low_confidence"), True, set(), []),
        (versions("filtered_too_easy", "low_confidence", "filtered_too_easy"), False, set(), []),
        (versions("filtered_too_easy", "pending_review"), False, set(), []),
        (versions("filtered_too_easy", "rejected"), False, set(), []),
        (versions("filtered_shortcut", "passed"), False, {"q0"}, []),
        (versions("filtered_shortcut", "filtered_shortcut"), True, {"q0"}, []),
        (versions("filtered_shortcut", "low_confidence"), True, set(), []),
        (versions("passed", "passed"), False, set(), ["q1"]),
        (versions("filtered_too_easy", "passed", "flip_skipped"), False, set(), ["q2"]),
        (versions("rejected", "passed"), False, set(), ["q1"]),
        (versions("filtered_too_easy", "passed", question_hash="edited"), False, set(), ["q1"]),
    ],
)
def test_tries_are_bounded_and_a_bank_holds_one_version(entries, repaired, stay_pruned, withdrawn):
    assert bool(repair_plan.to_repair(entries, 2)) is repaired
    assert repair_plan.superseded(entries) == stay_pruned
    assert [entry.question.question_id for entry, _ in repair_plan.outdated(entries)] == withdrawn


@pytest.mark.parametrize(
    ("parent", "expected"), [("7", ["10", "11"]), ("v1_002", ["v1_003", "v1_004"]), ("why", ["why_r1", "why_r2"])]
)
def test_a_repairs_id_continues_its_parents_sequence(parent, expected):
    bank = [Question(question_id=name, options="ab") for name in (parent, "9")]
    entries, drafts = [Entry(question=each, origin=ORIGIN_INPUT) for each in bank], [Question(), Question()]
    plan = RefillPlan(bank, entries, AxisTable())

    for draft in drafts:
        plan.adopt_repair(draft, entries[0])

    assert [draft.question_id for draft in drafts] == expected


def test_the_keys_of_pruned_questions_are_spread_over_the_places_that_the_bank_had():
    bank = [Question(question_id=f"q{at}", options="abc", answer=key) for at, key in enumerate("AABBCCA")]
    fates = [*["passed"] * 6, "filtered_shortcut"]
    entries = [Entry(question=each, verdict=decided(KINDS[fate], "")) for each, fate in zip(bank, fates, strict=True)]
    plan, drafts = RefillPlan(bank, entries, AxisTable()), [Question(options="abcde", answer="A") for _ in range(3)]

    for draft in drafts:
        plan.adopt_repair(draft, entries[-1])

    assert [(draft.answer, key_text(draft)) for draft in drafts] == [("A", "a"), ("B", "a"), ("C", "a")]


def test_a_new_question_is_of_a_type_that_no_repair_has_made_up_for():
    lost = [Question(task_type=name) for name in ("counting", "order")]
    briefs = Briefs([Entry(question=each, origin=ORIGIN_INPUT) for each in lost], AxisTable())

    briefs.count_in(lost[0])

    assert briefs.next("", with_frames=False).task_type == "order"


def test_a_brief_marks_the_latest_dropped_questions_and_takes_its_style_from_the_kept():
    fates = ["filtered_too_easy", "passed", "unanswered", *["filtered_blind"] * 3]
    entries = [
        Entry(question=Question(question=f"w{at}"), origin=ORIGIN_INPUT, verdict=decided(KINDS[fate], fate))
        for at, fate in enumerate(fates)
    ]

    brief = Briefs(entries, AxisTable()).next("", with_frames=False)

    assert list(brief.examples) == ["w1"]
    assert [(each.wording.question, each.reason) for each in brief.judged] == [
        (f"w{n}", fates[n]) for n in (1, 3, 4, 5)
    ]
