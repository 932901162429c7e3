"""The agent's history only grows, until it is cut once to make room."""

import random
from dataclasses import replace

import pytest

from hardbank.shared.models.agent.explorer import Observation
from hardbank.shared.models.agent.history import History, Room, Turn
from hardbank.shared.models.types import Chat, Completion, Image, Message, ToolCall

OPENING = Chat((Message("system", ("Explore.",)), Message("user", ("Which door opens?",))))
ONE_STEP = Room(4000, 4)
ASKS = "write down"


def turn(step, frames=0, said="", words=20, *, native=True):
    calls = [ToolCall(f"c{step}", "look", "{}")] * native
    reply = Completion(text=said, tool_calls=calls, ending="finished", vendor_state=f"thought {step}")
    return Turn(reply, (Observation("seen " * words, tuple(Image(f"{step}/{at}".encode()) for at in range(frames))),))


def bare(history):
    return [replace(message, cached_parts=0) for message in history.chat.messages]


def frames_in(history):
    return {part.data for message in history.messages for part in message.parts if isinstance(part, Image)}


def text_in(messages):
    return " ".join(part for message in messages for part in message.parts if isinstance(part, str))


@pytest.mark.parametrize("seed", range(12))
def test_a_request_repeats_the_last_unless_it_was_cut_and_no_frame_leaves_unnoted(seed):
    chance = random.Random(seed)
    room = Room(chance.choice([12_000, 32_000]), chance.choice([8, 20, 1000]))
    history, noted, notes = History.start(OPENING, 40, ONE_STEP), set(), []
    for step in range(1, 40):
        if ASKS in history.messages[-1].parts[-1]:
            noted |= frames_in(history)
            notes.append(f"the note of step {step}")
        said = notes[-1] if ASKS in history.messages[-1].parts[-1] else ""
        latest = turn(step, chance.choice([0, 0, 2, 4]), said, chance.randrange(400), native=seed % 2)

        before, history = history, history.after(latest, room)

        assert room.holds(history.chat)
        assert {each.data for each in latest.pictures} <= frames_in(history)
        assert frames_in(before) - frames_in(history) <= noted
        assert all(each in text_in(history.messages) for each in ["Which door opens?", *notes])
        if bare(history)[: len(before.messages)] != bare(before):
            assert not room.holds(before.after(latest, Room(10**6, 10**6)).chat, Room(100, 0))
            assert [message.role for message in history.messages] == ["system", "user"]


def test_it_is_cut_seldom():
    history, room, cuts = History.start(OPENING, 41, ONE_STEP), Room(32_000, 1000), 0
    for step in range(1, 41):
        history = history.after(turn(step, frames=2, words=300), room)
        cuts += len(history.messages) == 2
    assert 2 <= cuts <= 4


def test_reasoning_goes_back_and_the_cache_points_are_where_this_request_and_the_last_end():
    first = History.start(OPENING, 4, ONE_STEP)
    second = first.after(turn(1, frames=1), Room(32_000, 100))
    third = second.after(turn(2), Room(32_000, 100))
    last = third.after(turn(3), Room(32_000, 100))

    def points(history):
        return [at + 1 for at, each in enumerate(history.chat.messages) if each.cached_parts == len(each.parts)]

    assert [each.vendor_state for each in third.messages if each.role == "assistant"] == ["thought 1", "thought 2"]
    assert [points(each) for each in (first, second, third, last)] == [[2], [2, 5], [5, 7], [7]]


def test_a_turn_that_does_not_fit_after_all_waits_until_the_frames_are_noted():
    history = History.start(OPENING, 40, ONE_STEP).after(turn(1, frames=4), Room(32_000, 100))

    waiting = history.after(turn(2, frames=4), Room(32_000, 4))
    cut = waiting.after(turn(3, frames=4, said="A red door opens at 3 s."), Room(32_000, 4))

    assert frames_in(waiting) == frames_in(history)
    assert ASKS in text_in(waiting.messages[-1:]) and "Ask for it again" in text_in(waiting.messages[-1:])
    assert {data[:1] for data in frames_in(cut)} == {b"3"}
    assert "A red door opens at 3 s." in text_in(cut.messages) and "no longer shown" in text_in(cut.messages)
