"""A model-written bank with planted flaws, and a panel's picks for it."""

import csv
import random
import uuid

EASY, HARD, MISKEYED = range(60), range(60, 95), range(95, 100)
MODELS = [f"model-{number}" for number in range(6)]  # The ablest first.


def ids(numbers):
    return {f"q{number}" for number in numbers}


def bank():
    """Its wording is new each time, so that no other test's decisions or answers apply to it."""
    mark, draw = uuid.uuid4().hex[:8], random.Random(1)
    return [
        {
            "question_id": f"q{number}",
            "question": f"What is in box {number} of store {mark}?",
            "options": [f"item {draw.randrange(10**5, 10**6)}" for _ in range(4)],
            "answer": "ABCD"[number % 4],
            "task_type": f"shelf {number % 5}",
        }
        for number in range(100)
    ]


def pick(model, number):
    """All agree on another option where the key is wrong. On a hard question their misses scatter."""
    if number in MISKEYED:
        miss = 1
    elif number in EASY:
        miss = model > 0 and number % 7 < model and (number + model) % 3 == 0
    else:
        miss = 0 if model in (number % 2, number % 5) else 1 + (number + model) % 3
    return "ABCD"[(number + miss) % 4]


def leaderboard(path, models=range(6), numbers=range(100)):
    with path.open("w", newline="") as file:
        rows = [[f"q{number}", *(pick(model, number) for model in models)] for number in numbers]
        csv.writer(file).writerows([["question_id", *(MODELS[model] for model in models)], *rows])
    return f"leaderboard:{path}"


def as_agent(model):
    """A script for an agent that picks as this model does, and declines when it is blind."""

    def script(request):
        return None if request["view"] == "blind" else pick(model, int(request["question_id"][1:].partition("_")[0]))

    return script
