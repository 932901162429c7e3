"""Checking recorded answers against what their file quotes. The samples are model-written."""

import random
import re
import shlex

import pytest

from hardbank.clients.formats.predictions.agreement import checked
from hardbank.clients.formats.predictions.fit import require_fit_all
from hardbank.clients.formats.predictions.leaderboard import read_leaderboard
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.shared.domain.recordings import replay
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from tests.support.bank_files import save

COUNTS = ["3", "1", "0", "2"]
_draw = random.Random(3)
KEYS = [_draw.randrange(4) for _ in range(40)]
PICKS = [key if at % 4 else (key + 1) % 4 for at, key in enumerate(KEYS)]
BANK = [
    Question(
        question_id=str(at + 1),
        question=f"How many cups are on tray {at}?",
        options=COUNTS,
        answer="ABCD"[key],
        video_id=f"v{at}",
    )
    for at, key in enumerate(KEYS)
]


def rows(**fields):
    fields = {"id": lambda at: at + 1, "pred": lambda at: "ABCD"[PICKS[at]], **fields}
    return [{name: value(at) for name, value in fields.items()} for at in range(len(BANK))]


def key(at):
    return "ABCD"[KEYS[at]]


def is_right(at):
    return PICKS[at] == KEYS[at]


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(content, *formats, board=False):
        path = save(tmp_path / "p.json", content)
        found = read_leaderboard(path, BANK) if board else {"m": read_predictions(path, BANK)}
        found = checked(found, BANK, formats, warnings.append)
        require_fit_all(found, BANK, warnings.append, warn_only=True)
        said = [{each.question_id: each for each in own} for own in found.values()]
        picks = [[replay(own.get(each.question_id), COUNTS).choice for each in BANK] for own in said]
        return picks if board else picks[0]

    return read


def advised(refusal):
    return shlex.split(re.search(r"--prediction-format ([^;.]+)", str(refusal.value))[1])[0]


@pytest.mark.parametrize(
    ("content", "cause", "flag"),
    [
        (rows(pred=lambda at: PICKS[at] + 1), "count from 1", "index1"),
        (rows(pred=lambda at: PICKS[at] + 1, hit=is_right), "it scores right.*count from 1", "index1"),
        (rows(pred=lambda at: PICKS[at] + 1, gt=lambda at: KEYS[at] + 1), "its keys count from 1", "index1"),
        (rows(pred=lambda at: int(COUNTS[PICKS[at]]), correct=is_right), "options' texts", "text"),
        (rows(id=int, answer=key), "keys differ.*row numbers", "rows0"),
        (rows(id=int, score=lambda at: float(is_right(at))), "it scores right.*row numbers", "rows0"),
        (rows(id=int, video=lambda at: f"v{at}"), "another question or video.*row numbers", "rows0"),
        (rows(question=lambda at: BANK[at].question, options=lambda at: list("wxyz")), "another question", "unchecked"),
        (rows(id=int), "no better than a guess.*row numbers", "rows0"),
        (rows(question=lambda at: f"托盘{at}上有几个杯子？"), "quotes another question", "unchecked"),
        (rows(answer=lambda at: "ABCD"[at % 4]), "keys differ.*--key-format", "unchecked"),
        (
            {str(at): {"origin_prompt": "几个？", "prediction": "ABCD"[pick]} for at, pick in enumerate(PICKS)},
            "are not the bank's",
            "rows0",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_contradiction_is_refused_with_the_flag_that_mends_it(read, content, cause, flag):
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        read(content)
    assert advised(refusal) == flag
    assert read(content, flag) == PICKS


@pytest.mark.parametrize(
    "content",
    [
        rows(answer=key, correct=is_right, question=lambda at: BANK[at].question.upper()),
        rows(id=int, question=lambda at: f"Look closely. {BANK[at].question} Be brief."),
        rows(video=lambda at: f"D:\\clips\\v{at}.mp4"),
        rows(video=lambda at: f"https://example.org/watch?v={at}", question=lambda at: BANK[at].question),
        rows(question=lambda at: BANK[at].question, options=lambda at: [f"{text}." for text in COUNTS]),
        rows(answer=KEYS.__getitem__, pred=PICKS.__getitem__),
        rows(answer=lambda at: COUNTS[KEYS[at]]),
        rows(answer=lambda at: f"({key(at)})", score=lambda at: at / 40),
        rows(answer=lambda at: KEYS[at] + 1),
        rows(label=lambda at: "counting", solution=lambda at: "Count them."),
        rows(pred=lambda at: f"I count them. The answer is {'ABCD'[PICKS[at]]}.", answer=lambda at: "ABCD"[PICKS[at]]),
    ],
)
def test_a_file_that_agrees_is_read_with_no_word(read, warnings, content):
    assert read(content) == PICKS
    assert not warnings


def test_a_few_corrected_keys_only_warn_and_their_scores_still_agree(read, warnings):
    def old_key(at):
        return "ABCD"[PICKS[at]] if at in (0, 4) else key(at)

    assert read(rows(answer=old_key, correct=lambda at: at in (0, 4) or is_right(at))) == PICKS
    assert warnings == ["""m: its keys differ from the bank's in 2 of 40, such as "1", "5". The bank's count."""]


def test_an_answer_to_another_question_is_no_answer(read, warnings):
    assert read(rows(question=lambda at: BANK[at].question if at else "Who waves first?")) == [None, *PICKS[1:]]
    assert "another question" in warnings[0]


def test_an_answer_about_another_video_is_no_answer(read, warnings):
    assert read(rows(video=lambda at: f"v{at or 7}")) == [None, *PICKS[1:]]
    assert "another question or video" in warnings[0]


def test_an_answer_to_options_without_the_key_is_no_answer(read):
    def options(at):
        changed = {0: KEYS[0], 1: (KEYS[1] + 1) % 4}.get(at)
        return ["seven" if own == changed else text for own, text in enumerate(COUNTS)]

    content = rows(question=lambda at: BANK[at].question.replace("cups", "cups now"), options=options)
    assert read(content) == [None, *PICKS[1:]]


def test_a_reply_that_only_we_read_as_a_miss_is_no_answer(read, warnings):
    content = rows(pred=lambda at: f"The answer is {'ABCD'[PICKS[at]]}.", correct=lambda at: not at or is_right(at))
    assert read(content) == [None, *PICKS[1:]]
    assert "there is no answer: 1" in warnings[1]


def test_one_model_of_a_leaderboard_may_count_from_one(read):
    table = [{"id": at + 1, "old one": pick + 1, "new": pick} for at, pick in enumerate(PICKS)]
    with pytest.raises(InvalidInputError, match="count from 1") as refusal:
        read(table, board=True)
    assert read(table, advised(refusal), board=True) == read(table, "index1", "new=index0", board=True) == [PICKS] * 2
    with pytest.raises(InvalidInputError, match=r"new: .* are 0, so they do not count from 1"):
        read(table, "index1", board=True)


def test_a_leaderboards_keys_show_that_its_ids_are_rows(read):
    table = [{"id": at, "gold": key(at), "a1": "ABCD"[pick], "b1": "ABCD"[pick]} for at, pick in enumerate(PICKS)]
    with pytest.raises(InvalidInputError, match="keys differ") as refusal:
        read(table, board=True)
    assert read(table, advised(refusal), board=True) == [PICKS] * 2


@pytest.mark.parametrize(
    ("formats", "cause"),
    [(["one"], 'does not know "one"'), (["n=index1"], 'names "n"'), (["index0", "index1"], "cannot be all of")],
)
def test_a_bad_format_is_refused(read, formats, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(rows(), *formats)
