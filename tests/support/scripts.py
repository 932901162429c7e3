"""Scripts for the model server that play a solver, a writer and a critic. Their words are model-written."""

import re
import uuid

from tests.support.model_server import tool_call

MODULES = ("structure", "grounding", "consistency", "leakage", "quality", "safety")


def marks(**scores):
    """A critic's reply. Each module that is given a score also gets a problem."""
    return {name: {"score": scores.get(name, 1), "problems": [f"poor {name}"] * (name in scores)} for name in MODULES}


def nodes(request):
    """The unused nodes with text that a writer was shown, as pairs of label and text."""
    found = re.findall(r"^(n\d+) \[[\d.]+-[\d.]+ s\] (.*)$", request.text_of("user"), re.MULTILINE)
    return [(label, text) for label, text in found if not text.endswith(("(used)", "(no text)"))]


def draft(request, **changes):
    """A new question that passes the rule-based checks, whatever was asked for."""
    cited = nodes(request)[:2]
    axis = {"temporal_reasoning_failure": "after", "cross_segment_entity_tracking": "last"}.get(
        sub_pattern(request), ""
    )
    count = int(re.search(r"with (\d+) options", request.text)[1])
    token = uuid.uuid5(uuid.NAMESPACE_OID, str(cited)).hex
    return {
        "question": " ".join(f"Which sign matters {axis} in scene x{token[:6]}?".split()),
        "options": [f"x{token[4 * at : 4 * at + 8]}" for at in range(count)],
        "answer": "A",
        "evidence": [{"node": label, "quote": text} for label, text in cited],
    } | changes


def mirror(request, **changes):
    wording = re.search(r"^Question: (.*)$", request.text, re.MULTILINE)[1]
    swaps = {"before": "after", "after": "before", "first": "last", "last": "first"}
    label, text = nodes(request)[0]
    return {
        "question": re.sub("|".join(swaps), lambda found: swaps[found[0]], wording),
        "answer": "B" if "Its answer: C" in request.text else "C",
        "evidence": [{"node": label, "quote": text}],
    } | changes


def sub_pattern(request):
    found = re.search(r"^Sub-pattern: (\w+)", request.text, re.MULTILINE)
    return found[1] if found else ""


def act(request, name, /, **arguments):
    """An action, in the form that the request asks for."""
    return tool_call(name, **arguments) if request.tools else {"thought": "", "action": name, **arguments}


def roles(*, solver=lambda request: "A", question=draft, mirror=mirror, critic=lambda request: marks()):
    """One script from one for each role."""
    by_reply = {"QuestionReply": question, "MirrorReply": mirror, "CriticReply": critic}
    return lambda request: by_reply.get(request.schema, solver)(request)


def asking(server, name):
    return [request for request in server.requests if request.schema == name]
