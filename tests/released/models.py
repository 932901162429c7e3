"""Model-written scripts for the scenarios. They answer by content, so that a resumed campaign gets the same answers."""

import re
from string import ascii_uppercase

from tests.support import banks, periods, scripts


def walking(request, letter="A"):
    """A solver that takes several kinds of step, where it may."""
    if not (request.tools or request.schema == "Action"):
        return letter
    steps = [("overview", {}), ("search", {"query": "the cat"}), ("look", {"start": 4, "end": 8, "count": 2})]
    name, arguments = [*steps, ("answer", {"option": letter})][request.step]
    return scripts.act(request, name, **arguments)


def _by_content(request):
    """Plays `banks.plain` and `scripts.draft`. A solver always says yellow, and a checker doubts the key of box 5."""
    if "analyst" in request.model:
        return periods.analyst()(request)
    shown = re.findall(r"^([A-Z])\. (.*)$", request.text_of("user"), re.MULTILINE)
    if not shown:
        return "A counter runs."
    letters = {text: letter for letter, text in shown}
    if box := re.search(r"box (\d+)", request.text):
        right = banks.COLOURS[int(box[1]) % 4]
    else:
        right = next((text for text in letters if f"scene {text[:7]}?" in request.text), min(letters))
    if request.schema == "Check":
        return {"right_options": list(ascii_uppercase[:2]) if "box 5" in request.text else [letters[right]]}
    if "holdout" in request.model:
        return letters.get("green", letters[right])
    return walking(request, letters.get("yellow") or letters[max(letters.keys() - {right})])


by_content = scripts.roles(solver=_by_content)
