"""Seeded videos of a lamp that lights up in colours, with no text, and the true answers to questions about them."""

import random
import re

from tests.support.videos import plain, write_video

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "white": (255, 255, 255),
}
TIMES = ["once", "twice", "three times", "four times", "five times", "six times", "seven times", "eight times"]


def events(seed, seconds, lasting):
    """Eight times that the lamp is lit, as (start, end, colour). Colours repeat, and so does one at the very end.

    Each lasts for a number of seconds within `lasting`, and the lamp is then off for at least the lesser of those.
    """
    rng = random.Random(seed)
    once, repeated = (names := rng.sample(list(COLOURS), 5))[:3], names[3:]
    early = [*once, *repeated, *rng.choices(repeated, k=2)]
    rng.shuffle(early)
    colours = [*early, rng.choice([name for name in repeated if name != early[-1]])]
    lengths = [rng.randint(*lasting) for _ in colours]
    spare = seconds - sum(lengths) - lasting[0] * (len(colours) - 1)
    waits = [*sorted(rng.randint(0, spare) for _ in early), spare]
    starts = [wait + sum(lengths[:at]) + lasting[0] * at for at, wait in enumerate(waits)]
    return [(start, start + length, colour) for start, length, colour in zip(starts, lengths, colours, strict=True)]


def render(path, lit, seconds):
    pictures = {name: plain(colour, (32, 16)) for name, colour in {**COLOURS, "": (0, 0, 0)}.items()}
    shown = {second: colour for start, end, colour in lit for second in range(start, end)}
    return write_video(path, ((second, pictures[shown.get(second, "")]) for second in range(seconds)), rate=1)


def answer(question, order):
    """What the question's answer is if the lamp shows the colours in this `order`, or None if it has none."""
    named = next((name for name in COLOURS if re.search(rf"\b{name}\b", question)), None)
    if "many" in question or "often" in question:
        return TIMES[order.count(named) - 1] if named in order else None
    if side := re.search(r"\b(before|after)\b", question):
        at = order.index(named) + (1 if side[1] == "after" else -1) if order.count(named) == 1 else -1
        return order[at] if 0 <= at < len(order) else None
    return order[0 if "first" in question else -1] if order else None
