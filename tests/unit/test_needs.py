"""What a question needs and would not be shown, and when that refuses a campaign. The samples are model-written."""

import json

import pytest

from hardbank.services.orchestrator.campaign.unshown import Unshown
from hardbank.shared.domain.bank_checks import check_questions
from hardbank.shared.domain.needs import Need, unmet_needs
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.campaign_pb2 import Campaign, HardenSpec
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.question_pb2 import Clip, Image, Question

STORY = "The joiner needs a hole. She picks up the drill."
VIDEO = {"video_id": "v1"}
MODEL, AGENT, RECORDED = ModelInfo(needs_materials=True), ModelInfo(metered=True), ModelInfo(predictions_id="p")


def asked(wording="Which tool is it?", extra=None, **fields):
    extra_json = json.dumps(extra) if extra else ""
    return Question(question_id="q", question=wording, options=["saw", "drill"], extra_json=extra_json, **fields)


@pytest.mark.parametrize(
    ("question", "need"),
    [
        (asked("What is in <image 1>?"), Need("image")),
        (asked("What is this? ![a tool](tool.png)"), Need("image")),
        (asked("Which tool is in the video?"), Need("video", is_plain=False)),
        (asked("The picture shows which tool?"), Need("image", is_plain=False)),
        (asked("Who speaks in the recording?"), Need("audio", is_plain=False)),
        (asked("According to the passage, who won?"), Need("passage", is_plain=False)),
        (asked("视频中的人拿了什么？"), Need("video", is_plain=False)),
        (asked(extra={"source": "takes/7.WAV"}), Need("audio", "source")),
        (asked(extra={"audio": {"path": "7.flac"}}), Need("audio", "audio")),
        (asked(extra={"imageId": 412}), Need("image", "imageId")),
        (asked(extra={"data_type": "image"}), Need("image", "data_type")),
        (asked(extra={"link": "https://youtu.be/x"}), Need("video", "link")),
        (asked(extra={"metadata": {"video": "v1"}}), Need("video", "metadata.video")),
        (asked(extra={"videos": ["1.mp4", "2.mp4"]}), Need("video", "videos")),
        (asked(extra={"time_stamp": "00:01:05"}), Need("video", is_plain=False)),
        (asked(extra={"story": STORY}), Need("passage", "story")),
        (asked(extra={"blurb": STORY * 5}), Need("passage", "blurb", is_plain=False)),
        (asked(extra={"realtime": 3}, **VIDEO), Need("time", "realtime")),
        (asked(extra={"start_frame": 30}, **VIDEO), Need("time", "start_frame", is_plain=False)),
        (asked(extra={"other": "v2.mp4"}, **VIDEO), Need("video", "other", is_plain=False)),
        (asked(extra={"cover": "v1.jpg"}, **VIDEO), Need("image", "cover", is_plain=False)),
    ],
)
def test_a_need_is_found(question, need):
    assert unmet_needs(question) == {need}


@pytest.mark.parametrize(
    "question",
    [
        asked("What is in the image of f?"),
        asked("Who made the most in the video game industry?"),
        asked(f"{STORY}\nWho is in the story?"),
        asked("<image>\nWhat is in the picture?", **VIDEO),
        asked("What is in <image 1>?", {"image": "7.png"}, images=[Image(sha256="0" * 64)]),
        asked("Who is in the story?", {"story": STORY}, passage=STORY),
        asked(f"{STORY}\n\nWhich?", {"context": STORY}),
        asked(extra={"image": None, "audio": False, "video": "N/A", "explanation": STORY * 5, "timestamp": 3}),
        asked(extra={"url": "https://youtu.be/x", "file": "a/v1.mp4", "timestamp": "2031-04-05"}, **VIDEO),
        asked(extra={"realtime": 3}, clip=Clip(end=3), **VIDEO),
    ],
)
def test_nothing_is_needed(question):
    assert not unmet_needs(question)


def warnings_for(questions, solver, *ask_without):
    unshown, campaign = Unshown(), Campaign(solver=solver, harden=HardenSpec(ask_without=ask_without))
    for question in questions:
        unshown.add(question)
    unshown.settle(campaign, 0)
    return list(campaign.warnings)


@pytest.mark.parametrize(
    ("questions", "kind", "flag"),
    [
        ([asked(extra={"story": STORY}), asked(), asked()], "passage", "--field passage=story"),
        ([asked("Who is in the video?")] * 2 + [asked()], "video", "--field video_id=COLUMN"),
        ([asked(images=[Image(name="7.png", problem="there is no such file")])], "image", "--materials"),
    ],
)
def test_a_plain_need_refuses_a_model_warns_an_agent_and_is_nothing_to_a_recording(questions, kind, flag):
    with pytest.raises(InvalidInputError, match=f"{flag}.*--ask-anyway"):
        warnings_for(questions, MODEL, "audio")
    assert [flag in each for each in warnings_for(questions, MODEL, kind)] == [True]
    assert ["copy of its own" in each for each in warnings_for(questions, AGENT)] == [True]
    assert not warnings_for(questions, RECORDED)


def test_a_wording_that_few_questions_have_only_warns():
    [warning] = warnings_for([asked("Who is in the picture?"), asked(), asked()], MODEL)
    assert "1 question (q) refers to an image" in warning


def test_a_question_without_the_video_that_most_have_gets_a_warning():
    [warning] = warnings_for([asked(**VIDEO)] * 3 + [asked()], MODEL)
    assert "Most questions have a video, but not q." in warning
    assert not warnings_for([asked(**VIDEO), asked()], MODEL)


def test_a_bank_s_check_names_each_such_field_once():
    bank = [
        asked(f"Which is in box {number}?", {"audio": f"{number}.wav"}, row=number, answer="A") for number in (1, 2)
    ]
    assert [(each.kind, each.row) for each in check_questions(bank, ["", ""])] == [("not_shown", 1)]
