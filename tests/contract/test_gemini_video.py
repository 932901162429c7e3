"""The mode in which Gemini gets the video itself, through the real services and a scripted server."""

import time
import uuid

import pytest

from hardbank.clients.sdk import Client
from hardbank.shared.errors import InvalidInputError
from tests.support import banks
from tests.support.model_server import outage
from tests.support.modelled import Modelled
from tests.support.processes import Shell
from tests.support.speech import write_talk
from tests.support.vendors import open_server
from tests.support.videos import write_counter

pytestmark = pytest.mark.slow  # Each process imports Gemini's SDK.

KEY, OTHER_KEY = "key-0123456789", "key-of-another-project"


def configure(shell, server):
    video = {"spec": server.spec, "base_url": server.url, "mode": "video", "api_key_env": "HARDBANK_TEST_KEY"}
    profiles = {"video": video, "faster": video | {"video_fps": 4}, "compatible": video | {"spec": "openai:scripted"}}
    profiles["other-key"] = video | {"api_key_env": "HARDBANK_OTHER_KEY"}
    banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
    shell.env |= {"HARDBANK_TEST_KEY": KEY, "HARDBANK_OTHER_KEY": OTHER_KEY}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("gemini"))
    with open_server("gemini") as server:
        configure(shell, server)
        running = shell.serve()
        yield running.address, server
        shell.close()
    assert not [path for path in shell.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.fixture
def gemini(served, tmp_path):
    """With a video of 30 s, in Matroska, that no other test has."""
    address, server = served
    server.reset()
    write_counter(tmp_path / "materials/v1.mkv", 30, rate=2, sound=29, title=uuid.uuid4().hex)
    with Client(server=address, on_warning=lambda _: None) as client:
        yield Modelled(client, server, None, tmp_path)
    assert not server.breaches


def clipped(*clips):
    bounds = [{"clip": {"start": clip[0], "end": clip[1]}} if clip else {} for clip in clips]
    return [record | clip for record, clip in zip(banks.plain(len(clips), video_id="v1"), bounds, strict=True)]


def test_a_model_that_hears_the_video_gets_no_warning_about_speech(gemini):
    write_talk(gemini.materials / "v1.mkv", 3, {1: 5})
    run = gemini.harden(clipped(None), solver="video")
    assert (run.counts.get("undecided", 0), [each for each in run.campaign.warnings if "sound" in each]) == (0, [])


def test_one_upload_serves_every_clip_and_later_campaigns_with_the_same_key(gemini):
    server = gemini.model
    gemini.timeline()

    run = gemini.harden(clipped(None, (10, 20), (2.5, 4.5), (26, 99)), solver="video", concurrency=4)

    shown = {request.video[1:]: request for request in server.requests}
    assert shown.keys() == {(0, 30, 1), (10, 20, 1), (2.5, 4.5, 4), (26, 30, 2)}
    within = shown[10, 20, 1]
    assert within.parts("user")[0] == "[video]" and not within.jpegs
    assert "folds a towel" in within.text and "opens the fridge" not in within.text
    assert (run.counts["passed"], run.report.spend_by_role["solver"].calls) == (3, 4)

    gemini.timeline(banks.timeline()[:3])
    faster = gemini.harden(clipped(None), solver="faster")
    assert (server.requests[-1].video.fps, len(server.uploads)) == (4, 1)
    assert (server.uploads[0].media_type, server.uploads[0].display_name) == ("video/mp4", "hardbank")
    assert faster.campaign.solver.fingerprint != run.campaign.solver.fingerprint

    gemini.harden(clipped(None), solver="other-key")
    assert [file.key for file in server.uploads] == [KEY, OTHER_KEY]


def test_a_kill_while_the_video_is_processed_uploads_nothing_again(hardbank):
    write_counter(hardbank.folder / "materials/v1.mp4", 2)
    bank = banks.write(hardbank.folder / "bank.json", clipped(None, None))
    command = ("run", bank, "--materials", "materials", "--solver", "video", "--rounds", 1, "--json")
    with open_server("gemini") as server:
        configure(hardbank, server)
        server.polls_until_ready = 1000
        running = hardbank.start(*command)
        while not (server.uploads and server.uploads[0].polls_left < 1000):
            assert running.process.poll() is None, running.stderr
            time.sleep(0.01)
        running.kill()
        server.uploads[0].polls_left = server.polls_until_ready = 2

        assert (hardbank(*command).json["kept"], len(server.uploads), len(server.requests)) == (1, 1, 2)


def test_a_video_that_is_lost_or_about_to_expire_is_sent_again(gemini):
    server, failures = gemini.model, [outage()]

    def script(request):
        if len(server.requests) == 2:
            server.files.clear()
            server.lifetime = 60
        return "A"

    server.script, server.refuse_upload = script, lambda: failures and failures.pop()

    run = gemini.harden(clipped(None, None, None, None), solver="video", concurrency=1)

    assert [server.uploads.index(request.video.file) for request in server.requests] == [0, 0, 1, 2]
    assert (run.counts["passed"], run.calls.attempts_failed) == (3, 0)


@pytest.mark.parametrize("raced", [False, True])
def test_a_full_project_loses_our_oldest_upload_and_no_other(gemini, raced):
    server = gemini.model
    write_counter(gemini.materials / "v2.mp4", 1, title=uuid.uuid4().hex)
    gemini.harden(clipped(None), solver="video")
    (ours,) = server.uploads
    server.files["files/theirs"] = theirs = type(ours)("files/theirs", KEY, "video/mp4", "holiday", b"x")
    theirs.finish(3600, 0)
    theirs.created, server.room = 0, len(ours.data) + 1
    server.deleted_by_others = raced

    gemini.harden(banks.plain(1, video_id="v2"), solver="video")

    assert [*server.files.values()] == [theirs, server.uploads[1]]


def test_the_blind_view_has_no_video_and_the_checker_gets_frames(gemini):
    server = gemini.model
    gemini.timeline()
    server.script = lambda request: {"right_options": ["red"]} if request.schema == "Check" else "yellow"

    gemini.harden(clipped((0, 9)), solver="video", checker="video", preset="strict")

    views = {
        (request.schema, "She " in request.text, bool(request.video), bool(request.jpegs))
        for request in server.requests
    }
    assert views == {("Choice", False, False, False), ("Choice", True, True, False), ("Check", True, False, True)}


def test_a_video_that_is_not_processed_or_a_clip_that_is_ignored_is_never_a_miss(gemini):
    server = gemini.model
    server.clips, server.fails = False, lambda file: file.seconds < 2
    write_counter(gemini.materials / "v2.mp4", 1, title=uuid.uuid4().hex)
    records = clipped((1, 3), (40, 50)) + [record | {"video_id": "v2"} for record in banks.plain(4)[2:]]

    run = gemini.harden(records, solver="video")

    assert (run.counts, len(server.uploads)) == ({"undecided": 4}, 2)
    for at, words in enumerate(["more than the clip", "clip", "failed to be processed", "failed to be processed"]):
        assert words in run.entries[f"q{at}"].verdict.reason


def test_an_upload_that_is_refused_is_not_tried_for_each_question(gemini):
    server, tries = gemini.model, []
    server.refuse_upload = lambda: tries.append(1) or server.error(400, "Unsupported MIME type")

    run = gemini.harden(clipped(None, None, None), solver="video")

    assert (run.counts, len(tries), server.requests) == ({"undecided": 3}, 1, [])
    assert all("Unsupported MIME type" in entry.verdict.reason for entry in run.entries.values())


def test_a_gateway_that_drops_the_video_makes_no_miss(gemini):
    gemini.model.drops_videos = True
    gemini.model.preflights.clear()
    run = gemini.harden(clipped(None), solver="video")
    assert (run.counts, "not shown the video" in run.entries["q0"].verdict.reason) == ({"undecided": 1}, True)
    made = len(gemini.model.preflights) + len(gemini.model.requests)
    assert sum(spent.calls for spent in run.report.spend_by_role.values()) == made


def test_the_estimate_counts_the_clip_and_uploads_nothing(gemini):
    def tokens(clip, solver="video"):
        return gemini.client.estimate(
            gemini.bank(clipped(clip)), **gemini.options(solver=solver)
        ).total.likely.input_tokens

    assert tokens((0, 30)) - tokens((0, 10)) == 20 * (70 + 32)
    assert tokens((0, 30), "faster") - tokens((0, 30)) == 30 * 3 * 70
    with pytest.raises(InvalidInputError, match="cannot be sent a whole video"):
        tokens(None, "compatible")
    assert not gemini.model.uploads + gemini.model.requests
