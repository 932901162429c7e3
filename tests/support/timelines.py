"""Seeded timelines whose true order is known, and questions about them.

The truth comes from the list of what happened, and never from the writer's code.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from hardbank.shared.domain.questions import LETTERS, key_text
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, NODE_KIND_VIDEO, Node
from hardbank.v1.question_pb2 import Axis, Clip, Question

FORMS = ("base", "now", "past", "ing")


@dataclass(frozen=True)
class Style:
    """A vocabulary and its phrasings.

    `actions` holds groups of near twins, a line each. ";" parts the twins, and "=" an action's paraphrases.
    A wording starts with its verb's four forms: "open/opens/opened/opening the door".
    """

    actors: tuple  # (how it is introduced, how it is named later, its pronoun)
    actions: str
    captions: tuple
    non_events: tuple
    fillers: tuple
    plain: tuple  # (question, option)
    tight: tuple
    outermost: tuple
    poles: tuple = (("after", "before"), ("last", "first"))
    retold: tuple = ()  # Captions that also name the event before.


@dataclass(frozen=True)
class Happening:
    actor: tuple
    action: tuple  # Its wordings, each a tuple of FORMS.
    start: float = field(default=0, compare=False)
    end: float = field(default=0, compare=False)


@dataclass
class Story:
    style: Style
    cast: list
    happenings: list
    nodes: list


@dataclass
class Case:
    question: Question
    axis: Axis
    mirror_key: str | None  # None when it has no valid mirror.


def leaves(*texts, seconds=5):
    """A tree of one leaf for each text."""
    return tree([(seconds * i, seconds * (i + 1), text) for i, text in enumerate(texts)])


def tree(cues):
    root = Node(node_id="root", kind=NODE_KIND_VIDEO, end=max((cue[1] for cue in cues), default=0))
    return [root] + [
        Node(node_id=f"n{i}", parent_id="root", kind=NODE_KIND_CLIP, start=start, end=end, text=text)
        for i, (start, end, text) in enumerate(cues)
    ]


@cache
def _encoder():
    from hardbank.services.materials.encoder import Encoder

    return cache(Encoder.load().encode)


def embed(texts):
    return np.stack([_encoder()(text) for text in texts])


@cache
def _twins(actions):
    def forms(wording):
        verbs, _, rest = wording.strip().partition(" ")
        verbs = verbs.split("/")
        return tuple(f"{verb} {rest}".strip() for verb in (verbs if len(verbs) == 4 else verbs * 4))

    lines = actions.strip().splitlines()
    return [[tuple(map(forms, action.split("="))) for action in line.split(";")] for line in lines]


def _actions(style):
    return [action for group in _twins(style.actions) for action in group]


def _fill(template, name, pronoun, wording, **more):
    text = template.format(name=name, pronoun=pronoun, **dict(zip(FORMS, wording, strict=True)), **more)
    return text[0].upper() + text[1:] if template[0] == "{" and template[-1] in ".?" else text


def story(style, seed):
    rng = random.Random(seed)
    cast = rng.sample(style.actors, rng.choice((1, 1, 2, 3)))
    groups = rng.sample(_twins(style.actions), rng.randint(5, 9))
    actions = [action for group in groups for action in rng.sample(group, rng.randint(1, len(group)))]
    actions += rng.sample(actions, rng.choice((0, 0, 1, 2)))
    rng.shuffle(actions)
    unused = [action for action in _actions(style) if action not in actions]
    caption, each_second = rng.choice(style.captions), rng.random() < 0.25
    cues, happenings, met, clock, subject = [], [], set(), 0, None
    for action in actions:
        actor = cast[0] if rng.random() < 0.6 else rng.choice(cast)
        if happenings and happenings[-1] == Happening(actor, action):
            continue
        if rng.random() < 0.2:
            denied = _fill(rng.choice(style.non_events), actor[1], actor[2], rng.choice(unused + actions)[0])
            text = rng.choice((denied, rng.choice(style.fillers)))
            cues.append((clock, clock + 2, text))
            clock, subject = clock + 2, None
        start = clock
        for _ in range(rng.randint(1, 4) if each_second else 1):
            name = actor[2] if subject == actor and rng.random() < 0.6 else actor[actor in met]
            template, before = caption, dict(zip(FORMS, happenings[-1].action[0], strict=True)) if happenings else {}
            if style.retold and clock == start and subject == actor and rng.random() < 0.06:
                template = rng.choice(style.retold)
            wording = rng.choice(action) if rng.random() < 0.3 else action[0]
            length = 1 if each_second else rng.randint(3, 8)
            overrun = 0 if each_second else rng.choice((0, 0, 0.3))
            cues.append((clock, clock + length + overrun, _fill(template, name, actor[2], wording, before=before)))
            clock, subject = clock + length, actor
            met.add(actor)
        happenings.append(Happening(actor, action, start, clock))
    return Story(style, cast, happenings, tree(cues))


def beside(happenings, actor, anchor, options, early, tight):
    """The indexes of the right options. `actor` is None where the question asks what happens."""
    if happenings.count(anchor) != 1:
        return []
    at = happenings.index(anchor)
    side = [one for one in (happenings[:at][::-1] if early else happenings[at + 1 :]) if actor in (None, one.actor)]
    return [index for index, option in enumerate(options) if option in (side[:1] if tight else side)]


def outermost(happenings, options, early):
    present = [one for one in (happenings if early else happenings[::-1]) if one in options]
    return [options.index(present[0])] if len(set(present)) > 1 else []


def cases(told, seed, count=6):
    rng = random.Random(seed)
    drawn = (_case(told, rng) for _ in range(count * 8))
    return [case for case in drawn if case][:count]


def _case(told, rng):
    style, happenings, clip = told.style, told.happenings, None
    if rng.random() < 0.15:
        happenings = happenings[rng.randint(0, 2) : len(happenings) - rng.randint(0, 2)]
        if not happenings:
            return None
        clip = Clip(start=happenings[0].start, end=happenings[-1].end)
    kind = rng.choice(("plain", "plain", "tight", "outermost"))
    template, option_template = rng.choice(getattr(style, kind))
    anchor, early = rng.choice(happenings), rng.random() < 0.5
    actor = None if "{name}" in option_template else anchor.actor if rng.random() < 0.8 else rng.choice(told.cast)
    if "{other}" not in template and actor:
        actor = anchor.actor
    options = _options(told, happenings, actor, anchor if kind != "outermost" else None, rng)
    if kind == "outermost":
        keys, mirrored = (outermost(happenings, options, pole) for pole in (early, not early))
    else:
        tight = kind == "tight" or len(beside(happenings, actor, anchor, options, early, False)) > 1
        keys, mirrored = (beside(happenings, actor, anchor, options, pole, tight) for pole in (early, not early))
    if len(keys) != 1:
        return None
    valid = len(mirrored) == 1 and mirrored != keys
    if rng.random() < 0.03:  # A wrong key, which leaves nothing to mirror.
        keys, valid = [(keys[0] + 1) % len(options)], False

    def word(action):
        return rng.choice(action) if rng.random() < 0.2 else action[0]

    asked = actor or anchor.actor
    alone = sum(one[2] == asked[2] for one in told.cast) == 1
    name = asked[2] if alone and actor and "{other}" not in template and rng.random() < 0.4 else asked[1]
    pole = style.poles[kind == "outermost"][early]
    question = Question(
        question=_fill(template, name, asked[2], word(anchor.action), pole=pole, other=anchor.actor[1]),
        options=[_fill(option_template, one.actor[1], one.actor[2], word(one.action)) for one in options],
        answer=LETTERS[keys[0]],
        clip=clip,
    )
    axis = Axis(name="first/last" if kind == "outermost" else "before/after")
    return Case(question, axis, LETTERS[mirrored[0]] if valid else None)


def _options(told, happenings, actor, anchor, rng):
    own = [one for one in happenings if actor in (None, one.actor)]
    near = []
    if anchor and rng.random() < 0.7:
        near = [one for one in own if one.end <= anchor.start][-1:] + [one for one in own if one.start >= anchor.end][
            :1
        ]
    real = rng.sample(own, min(len(own), rng.choice((0, 0, 1, 2)) if near else rng.randint(2, 4)))
    # What somebody else does, what happens outside the clip, and what never happens.
    decoys = [rng.choice(told.happenings).action] * (rng.random() < 0.3) + rng.sample(_actions(told.style), 6)
    absent = [Happening(actor or rng.choice(told.cast), action) for action in decoys]
    options = [one for one in dict.fromkeys(near + real + absent) if one != anchor][: rng.choice((2, 4, 4, 5))]
    rng.shuffle(options)
    return options


def true_key(told, question):
    """The right option's text for a question that a writer made about the story, or None if there is no single one."""
    text = question.question
    quoted = re.search('["“](.*)["”]', text)
    if quoted or re.search("lines|哪句话", text):
        return _true_line(told, question, quoted)
    pole = re.search("before|after|first|last|之前|之后|最先|最后", text)
    early = pole[0] in ("before", "first", "之前", "最先")
    actor = None if re.search("happens|发生", text) else _actor_in(told, text)
    options = [Happening(actor or _actor_in(told, one), _action_in(told, one)) for one in question.options]
    if pole[0] in ("first", "last", "最先", "最后"):
        keys = outermost(told.happenings, options, early)
    else:
        anchor = Happening(actor or _actor_in(told, text), _action_in(told, text))
        keys = beside(told.happenings, actor, anchor, options, early, bool(re.search("right (bef|aft)|就在", text)))
    return question.options[keys[0]] if len(keys) == 1 else None


def _true_line(told, question, quoted):
    texts = [node.text for node in told.nodes[1:]]
    if re.search("before|last|之前|最后", question.question.replace(quoted[0], "") if quoted else question.question):
        texts.reverse()
    if not quoted:
        return next(text for text in texts if text in question.options)
    return next((text for text in texts[texts.index(quoted[1]) :] if text != quoted[1]), None)


def _actor_in(told, text):
    named = [actor for actor in told.cast if actor[1].lower() in text.lower()]
    named = named or [actor for actor in told.cast if re.search(rf"(?<![a-z]){actor[2]}(?![a-z])", text.lower())]
    return max(named, key=lambda actor: len(actor[1]), default=None)


def _spelling(text):
    return text.lower().replace("ll", "l").replace("了", "")


def _action_in(told, text):
    found = [
        (len(form), action)
        for action in _actions(told.style)
        for wording in action
        for form in wording
        if _spelling(form) in _spelling(text)
    ]
    return max(found, default=(0, None))[1]


def measure(styles, seeds, write_mirror, write_questions):
    """Counts of what the writer gave, its reasons for passing over valid mirrors, and all that it got wrong."""
    counts, reasons, wrong = Counter(), Counter(), []
    for seed in seeds:
        told = story(styles[seed % len(styles)], seed)
        for case in cases(told, seed):
            draft = write_mirror(case.question, case.axis, told.nodes, embed)
            counts.update(questions=1, valid=case.mirror_key is not None)
            if draft.HasField("mirror"):
                right = draft.mirror.answer == case.mirror_key
                counts.update(mirrors=1, mirrors_right=right)
                wrong += [] if right else [(seed, case.question)]
            elif case.mirror_key:
                reasons[draft.decline_reason] += 1
        for question in write_questions("v", told.nodes, [], 4, 4, embed).questions:
            right = true_key(told, question) == key_text(question)
            counts.update(drafts=1, drafts_right=right)
            wrong += [] if right else [(seed, question)]
    return counts, reasons, wrong
