"""What a model is sent, and in which order, lets a vendor's prompt cache serve most of it."""

import re
import threading
from itertools import pairwise

import pytest

from tests.contract.test_model_solver import ABOUT_V1, counter
from tests.support import banks
from tests.support.model_server import Reply, error
from tests.support.scripts import act


def step_of(request):
    return int(re.search(r"Step (\d+) of 40\.$", request.last_text)[1])


def looking(steps):
    def script(request):
        if (step := step_of(request)) == steps:
            return act(request, "answer", option="A")
        return act(request, "look", start=step, end=step + 2, count=4)

    return script


def video_of(request):
    return re.search(r"this is (v\d+)", request.text)[1]


def test_each_step_starts_with_the_one_before_and_keeps_its_frames(modelled):
    counter(modelled)
    modelled.model.script = looking(5)

    assert modelled.harden(ABOUT_V1).counts == {"filtered_too_easy": 1}

    requests = modelled.model.requests
    assert [len(request.jpegs) for request in requests] == [0, 4, 8, 12, 16]
    assert all(later.parts()[: len(earlier.parts())] == earlier.parts() for earlier, later in pairwise(requests))
    assert "at most 8 frames" in requests[0].text


@pytest.mark.slow
def test_a_servers_limit_on_images_is_found_and_a_resumed_agent_sends_what_an_unbroken_one_does(modelled):
    counter(modelled)
    too_many = error(400, "At most 8 image(s) may be provided in one request.")
    modelled.model.refuse = lambda request: too_many if len(request.jpegs) > 8 else None
    modelled.model.script = looking(8)

    assert modelled.harden(ABOUT_V1).counts == {"filtered_too_easy": 1}
    unbroken = [request.parts() for request in modelled.model.requests]
    modelled.model.requests.clear()
    checks = len(modelled.model.preflights)
    modelled.model.preflights.clear()
    paused = modelled.harden(ABOUT_V1, max_calls=0)
    for calls, parts in enumerate(unbroken, 1):
        if sum(isinstance(part, bytes) for part in parts) <= 8:  # A pause right after the refusal would repeat it.
            modelled.resume(paused, max_calls=(len(modelled.model.preflights) or checks) + calls)

    assert sum(sum(isinstance(part, bytes) for part in parts) > 8 for parts in unbroken) == 1
    assert [request.parts() for request in modelled.model.requests] == unbroken


@pytest.mark.slow
def test_a_videos_first_question_goes_ahead_alone_and_the_rest_follow_soon(modelled):
    videos = [f"v{number}" for number in range(10)]
    for video in videos:
        modelled.timeline([{"start": 0, "end": 5, "text": f"this is {video}"}], video)
    scattered = [each | {"video_id": videos[at % 10]} for at, each in enumerate(banks.plain(210))]
    lock, events = threading.Lock(), []

    def script(request):
        with lock:
            events.append(video_of(request))
        threading.Event().wait(0.01)
        with lock:
            events.append(f"{video_of(request)} ended")
        return "A"

    modelled.model.script = script

    modelled.harden(scattered, solver="once", concurrency=2)

    for video in videos:
        assert [each for each in events if each.split()[0] == video][:2] == [video, f"{video} ended"]
    asked = [each for each in events if each in videos]
    spans = [(asked.index(video), len(asked) - asked[::-1].index(video)) for video in videos]
    assert max(sum(start <= at < end for start, end in spans) for at in range(len(asked))) <= 5


def test_the_report_counts_what_came_from_the_cache(modelled):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
    modelled.model.script = lambda request: Reply("A", usage=usage)

    spend = modelled.harden(banks.plain(3), solver="priced").report.spend_by_role["solver"]

    assert (spend.input_tokens, spend.cache_read_tokens) == (3000, 2400)
