"""A transcriber, through the real services. Its server really hears the sound that it is sent."""

import random
import re

import av
import pytest

from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.names import PAUSE_CAUSES
from tests.support import banks
from tests.support.model_server import error, in_turn, outage
from tests.support.speech import Ears, write_talk
from tests.support.videos import write_counter

ABOUT_V1 = banks.plain(1, video_id="v1")
TALK = {2: 5, 6: 6, 10: 7}  # Three parts.


@pytest.fixture
def ears(modelled):
    modelled.model.transcribe = Ears()
    return modelled.model.transcribe


def talk(modelled, words=TALK, name="v1", **how):
    """Transcripts are reused by content, so each test's file has a length of its own."""
    write_talk(
        modelled.materials / f"{name}.mkv", max(words) + 1 + random.Random(str(modelled.folder)).random(), words, **how
    )


def shown(request):
    return {word: float(start) for start, word in re.findall(r"\[([\d.]+)-[\d.]+ s\] (w[\w ]+)", request.text)}


@pytest.mark.slow
def test_speech_is_transcribed_once_and_shown_at_its_time(modelled, ears):
    talk(modelled, sound_from=1)
    records = [*ABOUT_V1, ABOUT_V1[0] | {"question_id": "clip", "clip": {"start": 5, "end": 8}}]
    options = {"solver": "once", "transcriber": "ears"}
    estimate = modelled.client.estimate(modelled.bank(records), **modelled.options(**options))
    assert not ears.heard

    run = modelled.harden(records, **options, concurrency=1)

    whole, clip = sorted(map(shown, modelled.model.requests), key=len, reverse=True)
    assert whole == pytest.approx({"w5": 2, "w6": 6, "w7": 10}, abs=0.1)
    assert list(clip) == ["w6"]
    assert ears.heard[0].fields == {"model": "scripted", "response_format": "verbose_json", "language": "en"}
    spent, planned = run.report.spend_by_role["transcriber"], estimate.parts[0].forecast.likely
    assert (spent.calls, spent.cost) == (planned.calls, pytest.approx(planned.cost)) == (3, pytest.approx(0.3))
    assert not any("sound" in warning for warning in run.campaign.warnings)

    modelled.harden(records, **options, fresh=False)
    assert (len(ears.heard), len(modelled.model.requests)) == (3, 2)


@pytest.mark.slow
def test_an_export_with_the_videos_has_their_transcripts(modelled, ears, tmp_path):
    talk(modelled, {1: 5})
    records = [each | {"answer": key} for each, key in zip(banks.plain(2, video_id="v1"), "AB", strict=True)]
    run = modelled.harden(records, solver="once", transcriber="ears")
    modelled.client.export(run.campaign.campaign_id, tmp_path / "dataset", with_videos=True)
    assert '"w5"' in (tmp_path / "dataset" / "videos.manifest").read_text()


@pytest.mark.slow
def test_evaluations_and_calibrations_take_a_transcriber(modelled, ears):
    talk(modelled)
    talk(modelled, {1: 9}, "unasked")
    client, bank = modelled.client, modelled.bank(ABOUT_V1)
    options = {"solver": "once", "transcriber": "ears", "materials": modelled.materials}
    assert client.evaluations.estimate(bank, target="ears", **options).total.likely.calls == 4

    client.follow(client.evaluations.start(bank, target="ears", analyst="none", **options).campaign_id)
    client.follow(client.calibrations.start(bank, **options, solver_revision="new").campaign_id)

    assert [list(shown(request)) for request in modelled.model.requests] == [["w5", "w6", "w7"]] * 2
    assert len(ears.heard) == 3


@pytest.mark.slow
def test_no_word_is_lost_or_doubled_where_noise_leaves_no_pause(modelled, ears):
    words = {0.2 + at * 0.45: 5 + at for at in range(45)}
    talk(modelled, words, noise=300)
    ears.fault = lambda each: {"text": " ".join(f"w{word}" for _, _, word in each.words)}

    modelled.harden(ABOUT_V1, solver="once", transcriber="ears")

    assert len(ears.heard) > 2
    assert " ".join(shown(modelled.model.requests[0])).split() == [f"w{word}" for word in words.values()]


@pytest.mark.slow
def test_a_server_without_times_is_asked_for_plain_json(modelled, ears):
    talk(modelled)
    refusal = error(400, "response_format 'verbose_json' is not compatible with this model", param="response_format")
    modelled.model.transcribe = lambda each: ears(each) if each.fields["response_format"] == "json" else refusal

    run = modelled.harden(ABOUT_V1, solver="once", transcriber="other-ears")

    assert shown(modelled.model.requests[0]) == pytest.approx({"w5": 2, "w6": 6, "w7": 10}, abs=0.4)
    assert any("gives no times" in warning for warning in run.campaign.warnings)


@pytest.mark.slow
def test_a_cap_or_a_failure_pauses_before_any_question_and_keeps_the_parts(modelled, ears):
    talk(modelled)
    ears.fault = in_turn(outage(), None, error(400, "bad request"), None)

    run = modelled.harden(ABOUT_V1, solver="once", transcriber="ears", concurrency=1)
    assert (PAUSE_CAUSES[run.campaign.pause_cause], run.entries) == ("errors", {})
    run = modelled.resume(run, max_calls=sum(each.calls for each in run.report.spend_by_role.values()) + 1)
    assert (PAUSE_CAUSES[run.campaign.pause_cause], run.entries, len(ears.heard)) == ("budget", {}, 4)

    assert modelled.resume(run, max_calls=99).counts == {"filtered_too_easy": 1}
    assert (len(ears.heard), len(shown(modelled.model.requests[0]))) == (5, 3)


def test_giving_up_on_a_part_leaves_its_videos_questions_unasked(modelled, ears):
    talk(modelled)
    talk(modelled, {1: 9}, "v2")
    ears.fault = lambda each: error(400, "bad request") if each.words[0][2] == 6 else None
    records = [*ABOUT_V1, ABOUT_V1[0] | {"question_id": "other", "video_id": "v2"}]

    run = modelled.resume(modelled.harden(records, solver="once", transcriber="ears"), give_up=True)

    assert run.counts == {"unanswered": 1, "filtered_too_easy": 1}
    assert [list(shown(request)) for request in modelled.model.requests] == [["w9"]]
    assert "could not be transcribed" in run.entries["q0"].verdict.reason


@pytest.mark.slow
def test_damaged_sound_leaves_its_questions_undecided_also_for_an_own_agent(modelled, ears, agent):
    path = write_talk(modelled.materials / "v1.mp4", 4, {1: 5, 2: 6})
    with av.open(path) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(audio=0) if packet.size]
    with path.open("r+b") as file:
        for position, size in places[50:]:
            file.seek(position)
            file.write(b"\x7f" * size)

    run = modelled.harden(ABOUT_V1, solver=agent.url, transcriber="ears")

    assert (run.counts, agent.requests, ears.heard) == ({"undecided": 1}, [], [])
    assert "its sound is damaged" in run.entries["q0"].verdict.reason


@pytest.mark.slow
def test_an_empty_transcript_is_believed_only_from_two_campaigns(modelled, ears):
    talk(modelled, {1: 5, 5: 6})
    ears.fault = lambda each: {"text": ""}
    run = modelled.harden(ABOUT_V1, solver="once", transcriber="ears")
    assert any("no speech was found (1): v1" in warning for warning in run.campaign.warnings)
    ears.fault = lambda each: {"text": ""} if each.words[0][2] == 5 else None

    for _ in range(2):
        modelled.harden(ABOUT_V1, solver="once", transcriber="ears", fresh=False)

    assert (len(ears.heard), list(shown(modelled.model.requests[-1]))) == (4, ["w6"])


def test_a_transcriber_that_cannot_work_is_refused_at_the_start(modelled, ears):
    talk(modelled)
    with pytest.raises(InvalidInputError, match="must be openai:MODEL"):
        modelled.harden(ABOUT_V1, solver="once", transcriber="local")
    with pytest.raises(InvalidInputError, match="needs audio_price"):
        modelled.harden(ABOUT_V1, solver="priced", transcriber="other-ears", max_cost=1)
    modelled.model.transcribe = lambda each: error(404, "Not Found")
    with pytest.raises(PreconditionError, match="transcriber cannot be used"):
        modelled.harden(ABOUT_V1, solver="once", transcriber="ears")
    assert not modelled.model.requests


def test_without_a_transcriber_the_videos_with_sound_and_no_text_are_counted(modelled):
    for name in ("v1", "subtitled"):
        talk(modelled, {1: 5}, name)
    modelled.timeline([{"start": 0, "end": 1, "text": "Hello."}], "subtitled")
    write_counter(modelled.materials / "silent.mp4", 1, sound=1)
    records = [ABOUT_V1[0] | {"question_id": name, "video_id": name} for name in ("v1", "subtitled", "silent")]

    run = modelled.harden(records, solver="once")

    assert [each for each in run.campaign.warnings if "have sound and no text (1): v1." in each]
