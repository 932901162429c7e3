"""Seeded stories with questions, and scripts for a solver with habits, a writer and a checker. All are model-written.

Each script reads only the request that it is sent. `right_options` alone is for judging a result.
"""

import random
import re
import zlib

from tests.support.scripts import marks

_PEOPLE = ["pilot", "baker", "judge", "nurse", "miner", "tailor", "farmer", "singer"]
_PLACES = ["harbour", "market", "station", "school", "orchard", "bridge", "museum", "bakery"]
_NOUNS = ["lamp", "kettle", "rope", "drum", "basket", "mirror", "ladder", "clock", "spade", "flute", "crate", "map"]
_KINDS = ["tin", "brass", "wooden", "dented", "painted", "old", "heavy", "borrowed"]
_NICKNAMES = ["gift", "prize", "burden", "treasure", "find", "keepsake", "bargain", "cargo"]
_FACT = re.compile(r"The (\w+) carried (an? [\w ]+), known as (the \w+), to the (\w+)\.")
_ASKED = re.compile(r"What did the (\w+) carry to the (\w+)\?")
_NOT_LISTED = "The right answer is not listed here"


def story(seed):
    """Its sentences, and four questions. Most keys name the question's place, or are the longest option."""
    chance = random.Random(seed)
    people, places, nouns, nicknames = (chance.sample(each, 8) for each in (_PEOPLE, _PLACES, _NOUNS, _NICKNAMES))
    things = []
    for at, (noun, place) in enumerate(zip(nouns, places, strict=True)):
        kinds = chance.choice(
            [[place], chance.sample(_KINDS, 3), chance.sample(_KINDS, 1)] if at < 4 else [[], ["tin"]]
        )
        things.append(" ".join(["a", *kinds, noun]))
    facts = zip(people, things, nicknames, places, strict=True)
    sentences = ["The {} carried {}, known as the {}, to the {}.".format(*fact) for fact in facts]
    questions = []
    for at in range(4):
        options = chance.sample([things[at], *chance.sample(things[4:], 3)], 4)
        wording = f"What did the {people[at]} carry to the {places[at]}?"
        questions.append({"question": wording, "options": options, "answer": "ABCD"[options.index(things[at])]})
    return chance.sample(sentences, 8), questions


def bank(stories, *, seed=0, as_video=lambda number: False):
    """The records, and the timed text of each story that is a video. The others are passages."""
    records, timelines = [], {}
    for number in range(stories):
        sentences, questions = story(f"{seed}/{number}")
        material = {"passage": " ".join(sentences)}
        if as_video(number):
            material = {"video_id": f"v{number}"}
            timelines[f"v{number}"] = [
                {"start": 2 * at, "end": 2 * at + 2, "text": s} for at, s in enumerate(sentences)
            ]
        records += [{"question_id": f"q{4 * number + at}", **material, **each} for at, each in enumerate(questions)]
    return records, timelines


def right_options(text, question, options):
    """The options that the story in `text` makes right. A thing and its nickname both are."""
    asked = _ASKED.search(question).groups()
    names = [name for who, *both, where in _FACT.findall(text) if (who, where) == asked for name in both]
    return [option for option in options if option in names]


def _shown(request):
    """The last question in the request, and the first options after it."""
    text = request.text_of("user")
    asked = list(_ASKED.finditer(text))[-1]
    return asked[0], re.findall(r"^[A-Z]\. (.*)$", text[asked.end() :], re.MULTILINE)


def by_habit(request):
    """A solver that picks the option that shares a word with the question, or else the longest."""
    question, options = _shown(request)
    shared = [each for each in options if set(each.split()) & set(question[:-1].split()) - {"the"}]
    pick = max(shared or options, key=lambda option: (len(option), option))
    why = "It repeats a word of the question." if shared else "It is the longest."
    return {"reason": why, "answer": "ABCDEFGH"[options.index(pick)]}


def check(request):
    question, options = _shown(request)
    right = right_options(request.text, question, options)
    return {"reason": "By the story.", "right_options": ["ABCDEFGH"[options.index(each)] for each in right]}


def check_hastily(request):
    """A checker that names one option only, and prefers a thing to its nickname. So it never says "several"."""
    question, options = _shown(request)
    pick = min([*right_options(request.text, question, options), _NOT_LISTED], key=lambda each: each[0].swapcase())
    return {"reason": "By the story.", "right_options": ["ABCDEFGH"[options.index(pick)]]}


class Writer:
    """Answers the habit that the solver's words give away, with things from the story.

    In `planted_share` of its repairs it also plants the key's nickname, a second right option that no rule can see.
    """

    def __init__(self, planted_share=0.0):
        self._planted_share = planted_share

    def __call__(self, request):
        text = request.text_of("user")
        key = re.search(r"^Its key.*?: (.*)$", text, re.MULTILINE)[1]
        place, facts = _ASKED.search(text)[2], _FACT.findall(text)
        others = sorted({thing for _, thing, _, _ in facts} - {key}, key=lambda thing: (-len(thing), thing))
        tried = len(re.findall(r"^Repair \d+ was", text, re.MULTILINE))
        lure = others[0]
        if "repeats a word" in text:
            lure = others[tried].replace("a ", f"a {place} ", 1)
        elif tried:
            lure = others[1].replace("a ", "a polished, ", 1)
        distractors = [lure, *others[2 + tried : 4 + tried]]
        if zlib.crc32(f"{sorted(facts)}{key}{tried}".encode()) % 100 < 100 * self._planted_share:
            distractors[-1] = next(nickname for _, thing, nickname, _ in facts if thing == key)
        return {"distractors": distractors}


def cast(*, writer=None, checker=check, solver=by_habit, question=lambda request: {"decline_reason": "it is used up"}):
    """One script for all the roles. The critic passes everything, so that only the rules and the checker can object."""
    by_reply = {"RepairReply": writer or Writer(), "QuestionReply": question, "CriticReply": lambda _: marks()}
    return lambda request: {**by_reply, "Check": checker}.get(request.schema, solver)(request)
