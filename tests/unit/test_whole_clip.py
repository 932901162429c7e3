"""Which questions need the whole clip, and when a clip counts as surveyed. The wordings are model-written."""

import random
from itertools import pairwise

import pytest

from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.whole_clip import needs_whole_clip
from hardbank.shared.models.agent.explorer import Observation
from hardbank.shared.models.agent.history import History, Room, Turn
from hardbank.shared.models.agent.inquiry import left_out
from hardbank.shared.models.agent.survey import Survey
from hardbank.shared.models.footage import Footage
from hardbank.shared.models.types import Chat, Completion, Image, Message
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Material, Node
from hardbank.v1.question_pb2 import Clip, Question


@pytest.mark.parametrize(
    "wording",
    [
        "What does she pick up first?",
        "Who is the last to leave?",
        "How many times does the dog bark?",
        "How often is the name said?",
        "What is the total number of goals?",
        "Which tool is never used?",
        "Which of these does NOT appear?",
        "Which animal isn't in the film?",
        "Where does the ball end up?",
        "What happens the second time he knocks?",
        "她最后拿起了什么？",
        "他第一次进门时穿着什么？",
        "狗一共叫了几次？",
        "视频里有多少人？",
        "下列哪种动物没有出现？",
        "他从未使用过哪个工具？",
    ],
)
def test_any_part_of_the_clip_could_overturn_these(wording):
    assert needs_whole_clip(Question(question=wording, options=["a", "b"]))


@pytest.mark.parametrize(
    "wording",
    [
        "What does she do right after she washes a cup?",
        "Why does the man fetch the first aid kit?",
        "How long does the song last?",
        "What colour is the car?",
        "她开门之后做了什么？",
        "他为什么笑？",
    ],
)
def test_these_are_settled_in_one_place_unless_an_option_says_never(wording):
    assert not needs_whole_clip(Question(question=wording, options=["a", "b"]))
    for option in ("The video does not show it", "She never does", "视频中没有出现"):
        assert needs_whole_clip(Question(question=wording, options=["a", option]))


def footage(seconds, texts=(), clip=None):
    nodes = [
        Node(node_id=str(at), kind=NODE_KIND_CLIP, start=10 * at, end=10 * at + 10, text=text)
        for at, text in enumerate(texts)
    ]
    return Footage(None, Material(duration=seconds, has_video=True), nodes, clip)


@pytest.mark.parametrize("seed", range(20))
def test_a_survey_leaves_no_gap_whatever_was_seen_before(seed):
    rng = random.Random(seed)
    start, end = sorted(rng.uniform(0, rng.choice([20, 1800])) for _ in range(2))
    survey = Survey(footage(1800, clip=Clip(start=start, end=end)), Profile())
    survey.add([rng.uniform(start, end) for _ in range(rng.randrange(30))], ())

    survey.add(survey.times_left(), ())

    times = survey.frame_times
    assert (survey.left(), survey.spacing <= 5) == ("", True)
    assert start <= times[0] <= start + 2.501 and end - 2.501 <= times[-1] <= end
    assert all(later - earlier <= survey.spacing + 0.001 for earlier, later in pairwise(times))


def test_many_frames_of_one_part_are_no_survey():
    survey = Survey(footage(60), Profile())
    survey.add([at / 10 for at in range(141)], ())

    assert survey.left() == "18 frames 2.5 s apart"


def test_a_model_without_vision_can_survey_only_what_the_text_tells():
    told, untold = (Survey(footage(30, ["a", "b", last]), Profile(frames=0)) for last in ("c", ""))
    seen, said = (Question(question=f"How often does he {verb} it?") for verb in ("throw", "say"))

    assert (told.out_of_reach(seen), untold.out_of_reach(said)) == ("", "")
    assert "10 s of the video have no text" in untold.out_of_reach(seen)


def test_text_that_is_left_out_is_counted_and_placed():
    video = footage(50, "abcde")

    assert left_out(video, video.nodes[2:4]) == "3 of the 5 lines of text are left out here, at 0-20 s, 40-50 s."
    assert left_out(video, video.nodes) == ""


@pytest.mark.parametrize(("words", "lost"), [(5, False), (900, True)])
def test_the_history_knows_when_notes_of_frames_were_lost(words, lost):
    opening, room = Chat((Message("system", ("s",)), Message("user", ("u",)))), Room(3000, 1)
    history = History.start(opening, 40, Room(800, 1), room)
    for _ in range(6):
        notes = Completion(text="red " * words, ending="finished")
        history = history.after(Turn(notes, (Observation("Frames.", (Image(b""),)),)), room)

    assert history.has_lost_notes == lost
