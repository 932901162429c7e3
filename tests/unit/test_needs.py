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
MODEL = ModelInfo(needs_materials=True, sees_frames=True)
AGENT, RECORDED = ModelInfo(metered=True), ModelInfo(predictions_id="p")


def asked(wording="Which tool is it?", extra=None, **fields):
    extra_json = json.dumps(extra) if extra else ""
    return Question(question_id="q", question=wording, options=["saw", "drill"], extra_json=extra_json, **fields)


@pytest.mark.parametrize(
    ("question", "need"),
    [
        (asked("What is in <image 1>?"), Need("image")),
        (asked("What is this? ![a tool](tool.png)"), Need("image")),
        (asked(r"What is the area? \includegraphics[width=3cm]{shape}"), Need("image")),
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
        (asked(extra={"Kontext": [STORY]}), Need("passage", "Kontext", is_plain=False)),
        (asked(extra={"narration": STORY}, **VIDEO), Need("passage", "narration", is_plain=False)),
        (asked(extra={"context_file": "7.txt"}), Need("passage", "context_file", is_reference=True)),
        (asked(extra={"passage_id": 7}), Need("passage", "passage_id", is_plain=False, is_reference=True)),
        (
            asked(extra={"subtitles": [{"start": 8, "end": 9, "text": STORY}]}, clip=Clip(end=3), **VIDEO),
            Need("passage", "subtitles", is_plain=False),
        ),
        (asked("<|image_1|> What is it?"), Need("image")),
        (asked(extra={"sound": "loud"}), Need("audio", "sound", is_plain=False)),
        (asked(extra={"scene_name": "hall_2"}), Need("video", "scene_name", is_plain=False)),
        (asked(extra={"timestamp": "00:10-00:20"}, **VIDEO), Need("time", "timestamp")),
        (asked(extra={"segment": 3}, **VIDEO), Need("time", "segment", is_plain=False)),
        (asked(extra={"video_start_sec": 3}, **VIDEO), Need("time", "video_start_sec", is_plain=False)),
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
        asked('What do `<img src="a.png">` and `<video>` have in common?'),
        asked("地图中的比例尺在中文中叫什么？"),
        asked(extra={"timestamp": "05.04.2031 10:00", "bounds": [4, 8, 40, 80]}, **VIDEO),
        asked(extra={"metadata": {"explanation": STORY}, "origin": "The joiner's handbook, second edition"}),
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


def warnings_for(questions, solver, *ask_without, videos=0):
    unshown, campaign = Unshown(), Campaign(solver=solver, harden=HardenSpec(ask_without=ask_without))
    for question in questions:
        unshown.add(question)
    unshown.settle(campaign, videos)
    return list(campaign.warnings)


@pytest.mark.parametrize(
    ("questions", "kind", "flag"),
    [
        ([asked(extra={"story": STORY}), asked(), asked()], "passage", "--field passage=story"),
        ([asked(extra={"story": "7.txt"})], "passage", "the text itself"),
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


@pytest.mark.parametrize("material", [VIDEO, {"passage": STORY}])
def test_rows_that_leave_the_video_or_passage_above_them_blank_get_a_warning(material):
    [warning] = warnings_for([asked(**material), asked(), asked()], MODEL)
    assert "Is a cell empty?" in warning


def test_a_bank_may_have_images_in_some_questions():
    assert not warnings_for([asked(images=[Image(sha256="0" * 64)]), asked()], MODEL)


def test_an_agent_that_is_given_no_materials_is_said_to_need_its_own():
    [warning] = warnings_for([asked(**VIDEO)], AGENT, videos=1)
    assert "1 video" in warning
    assert "copy of its own" in warning
    assert not warnings_for([asked(**VIDEO)], RECORDED, videos=1)


def test_a_bank_s_check_names_each_such_field_once():
    bank = [
        asked(f"Which is in box {number}?", {"audio": f"{number}.wav"}, row=number, answer="A") for number in (1, 2)
    ]
    assert [(each.kind, each.row) for each in check_questions(bank, ["", ""])] == [("not_shown", 1)]
