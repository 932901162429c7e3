"""A scripted model that writes, criticises and checks questions about `lamp`'s videos. Its words are model-written.

It keeps nothing between requests. All that it knows is the pixels of a request's frames, and its own notes in that
request. It looks at more while a tool can show more. Then it goes by what it has seen, or declines.
"""

import re
from functools import lru_cache
from itertools import groupby, pairwise

from tests.support import lamp, scripts
from tests.support.model_server import Reply, tool_call
from tests.support.videos import colour_in

_NAMES = {colour: name for name, colour in lamp.COLOURS.items()}
_SWAPS = {"before": "after", "after": "before", "first": "last", "last": "first"}
_COUNTING = ("How many times does the lamp turn {}?", "Over the whole recording, how often is there a {} glow?")


def careful(request):
    if request.may_explore and request.schema != "CriticReply" and "Nothing is left" not in request.text:
        return _act(request, "survey")
    return hasty(request)


def hasty(request):
    """Hands in a reply at every step, and asks to see nothing unless it is the critic."""
    seen = dict(sorted((_noted(request) | _shown(request)).items()))
    runs = [(colour, next(times)) for colour, times in groupby(seen, seen.get) if colour != "off"]
    role = {"MirrorReply": _mirror, "QuestionReply": _question, "CriticReply": _critic, "Check": _check}
    reply = role[request.schema](request, runs)
    return _act(request, reply.pop("action", "submit"), **reply) if request.may_explore else reply


def _mirror(request, runs):
    wording = re.search(r"^Question: (.*)$", request.text, re.MULTILINE)[1]
    mirror = re.sub("|".join(_SWAPS), lambda found: _SWAPS[found[0]], wording)
    right = lamp.answer(mirror, [colour for colour, _ in runs])
    letter = _options(request).get(right)
    if letter in (None, re.search(r"Its answer: (\w)", request.text)[1]):
        return {"decline_reason": "What I saw gives it no other answer among the options."}
    return {"question": mirror, "answer": letter, "evidence": _cited(request, runs, mirror + right)}


def _question(request, runs):
    order, kind = [colour for colour, _ in runs], scripts.sub_pattern(request)
    if kind == "temporal_reasoning_failure":
        wordings = [f"Once the {name} light has gone out, what comes on straight after it?" for name in order]
    elif kind == "cross_segment_entity_tracking":
        wordings = [f"Of all the lights in this recording, which one comes on {end}?" for end in ("last", "first")]
    else:
        names = sorted(set(order), key=lambda name: (-order.count(name), name))
        wordings = [each.format(name) for each, name in zip(_COUNTING, names, strict=False)]
    fresh = [each for each in wordings if lamp.answer(each, order) and f"- {each}" not in request.text]
    if not fresh:
        return {"decline_reason": "What I saw holds no such question."}
    right = lamp.answer(fresh[0], order)
    pool = lamp.TIMES if right in lamp.TIMES else [name for name in [*order, *lamp.COLOURS] if name not in fresh[0]]
    options = list(dict.fromkeys([right, *pool]))[:4]
    evidence = _cited(request, runs, fresh[0] + right, with_unused=True)
    return {"question": fresh[0], "options": options, "answer": "A", "evidence": evidence}


def _critic(request, runs):
    """Holds a draft to be grounded if it has seen each colour that the question and its key name."""
    draft = request.text.partition("The draft:\n")[2]
    key = re.search(rf"^{re.search(r'Key: (.)', draft)[1]}\. (.*)$", draft, re.MULTILINE)[1]
    named = {name for name in lamp.COLOURS if re.search(rf"\b{name}\b", f"{draft.splitlines()[0]} {key}")}
    if named <= {colour for colour, _ in runs}:
        return scripts.marks()
    cited = re.findall(r"^\[([\d.]+)-([\d.]+) s\]", draft, re.MULTILINE)
    step = int(re.findall(r"Step (\d+) of", f"Step 99 of {request.text}")[-1])
    if request.may_explore and step <= len(cited) and "your last step" not in request.text:
        return {"action": "look", "start": float(cited[step - 1][0]), "end": float(cited[step - 1][1]), "count": 8}
    return scripts.marks(grounding=0.5)


def _check(request, runs):
    right = lamp.answer(re.search(r"^Question: (.*)$", request.text, re.MULTILINE)[1], [colour for colour, _ in runs])
    letter = _options(request).get(right)
    return {"reason": "I went by the frames.", "right_options": right and [letter] * bool(letter)}


def _cited(request, runs, words, *, with_unused=False):
    """The nodes in which it saw the colours that are named. A new question has to cite two, and an unused one."""
    listed = re.findall(r"^(n\d+) \[([\d.]+)-([\d.]+) s\](.*)$", request.text, re.MULTILINE)

    def node_at(time):
        return next((each for each in listed if float(each[1]) <= time < float(each[2])), None)

    nodes = [node for colour, time in runs if colour in words and (node := node_at(time))]
    if with_unused:
        nodes += [
            node for _, time in runs if (node := node_at(time)) and "(used)" not in node[3] and node not in nodes
        ][:1]
    return [{"node": label, "quote": ""} for label, *_ in dict.fromkeys(nodes)]


def _options(request):
    found = re.findall(r"^([A-Z])\. (.*)$", request.text_of("user"), re.MULTILINE)
    return {text: letter for letter, text in found}


@lru_cache(maxsize=4096)
def _colour(jpeg):
    return _NAMES.get(colour_in(jpeg), "off")


def _shown(request):
    parts = request.parts()
    pairs = [(label, part) for label, part in pairwise(parts) if isinstance(part, bytes)]
    return {float(re.search(r"Frame at ([\d.]+) s:$", label)[1]): _colour(jpeg) for label, jpeg in pairs}


def _noted(request):
    return {float(time): colour for time, colour in re.findall(r"@([\d.]+)=(\w+)", request.text)}


def _act(request, name, /, **arguments):
    """An action, with notes of the frames that it has no notes of yet."""
    noted = _noted(request)
    notes = " ".join(f"@{time:g}={colour}" for time, colour in _shown(request).items() if time not in noted)
    if not request.tools:
        return {"thought": notes, "action": name, **arguments}
    return Reply(notes or None, "tool_calls", tool_calls=tool_call(name, **arguments).message["tool_calls"])
