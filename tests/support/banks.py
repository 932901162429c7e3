"""Small model-written banks and timelines."""

import json

from hardbank.v1.question_pb2 import Question

COLOURS = ["red", "green", "blue", "yellow"]
EVENTS = [
    "opens the fridge",
    "washes a cup",
    "feeds the cat",
    "reads a letter",
    "sweeps the floor",
    "waters a plant",
    "answers the phone",
    "folds a towel",
    "lights a candle",
    "peels an orange",
    "locks the door",
    "plays the piano",
]


def plain(count, **fields):
    """Questions with no axis. The key of q0, q4, q8 and so on is A."""
    return [
        {
            "question_id": f"q{number}",
            "question": f"Which colour is box {number}?",
            "options": COLOURS,
            "answer": "ABCD"[number % 4],
            **fields,
        }
        for number in range(count)
    ]


def temporal(question_id, anchor=1, **fields):
    """What comes right before EVENTS[anchor]. The key is B and its mirror's is C."""
    return {
        "question_id": question_id,
        "video_id": "v1",
        "question": f"What does she do right before she {EVENTS[anchor]}?",
        "options": ["rides a horse", EVENTS[anchor - 1], EVENTS[anchor + 1], "digs a trench"],
        "answer": "B",
        **fields,
    }


def with_mirror(record, **changes):
    mirror = {"question": record["question"].replace("before", "after"), "options": record["options"], "answer": "C"}
    return {**record, "mirror": mirror | changes}


def timeline(events=EVENTS):
    return [{"start": 2 * at, "end": 2 * at + 2, "text": f"She {event}."} for at, event in enumerate(events)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    return path


def messages(records):
    return [Question(**record) for record in records]
