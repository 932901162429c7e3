"""Seeded model-written banks of nonsense, in which some keys give themselves away."""

import random

_WORDS = [f"w{number}" for number in range(600)]


def flawed(seed, flaw=None, *, size, share=0.4):
    """`flaw` is "position", "length", "word" or "overlap", and marks this share of the keys."""
    dice, records = random.Random(seed), []
    for number in range(size):
        asked, key = dice.sample(_WORDS, 5), dice.randrange(4)
        options = [" ".join(dice.sample(_WORDS, dice.randint(2, 6))) for _ in range(4)]
        marked = dice.random() < share
        place = key if marked else dice.randrange(4)
        if flaw == "position" and marked:
            key = 2
        elif flaw == "length":
            options[place] = " ".join(dice.sample(_WORDS, 8))
        elif flaw in ("word", "overlap"):
            options[place] = f"{'calm' if flaw == 'word' else asked[0]} {options[place].partition(' ')[2]}"
        records.append(
            {"question_id": f"q{number}", "question": " ".join(asked), "options": options, "answer": "ABCD"[key]}
        )
    return records


def misses(records):
    """Predictions that get every question wrong."""
    return {each["question_id"]: "B" if each["answer"] == "A" else "A" for each in records}
