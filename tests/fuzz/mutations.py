"""Changes an input in the ways that break readers: its bytes, its numbers, its JSON types, and long runs."""

import json
import re

_SIGNS = (
    *(bytes([sign]) for sign in b"\"'\\\n\r\t ,;|:.-=[]{}()<>/*#`&0A\0\xff"),
    *(b"\xef\xbb\xbf", b"\\ud800", b"\\u0000", b"1e999", b"NaN", b"-1", b"9" * 20, b"9" * 5000, b"```", b"-->"),
    *(sign.encode() for sign in "²٣İ\u2028（、"),
)
_VALUES = (
    *(None, True, 0, -1, 2.5, 1e308, 10**400, float("nan"), float("inf")),
    *("", " ", "A", "²", "\ud800", "\0", "9" * 5000, "[", "[1]", "{}", "1-2", "a/../b.png"),
    *([], [[]], [None], [1, 2], ["x", "x"], [{}], {}, {"": None}, {"0": "x"}, {"text": 1}),
)
_NUMBER = re.compile(rb"[0-9]+")
_WORD = re.compile(rb"\w+")


def mutated(data, chance, longest):
    """Keeps the first byte, which names the format. `chance` is a random.Random."""
    kind, content = data[:1], data[1:]
    for _ in range(chance.choice((1, 1, 2, 4))):
        change = chance.choice((_retyped, _retyped, _spliced, _renamed, _renumbered, _repeated))
        content = change(content, chance, longest)
    return (kind + content)[:longest]


def _spliced(content, chance, longest):
    at = chance.randint(0, len(content))
    new = chance.choice((b"", chance.randbytes(1), chance.choice(_SIGNS)))
    return content[:at] + new + content[at + chance.choice((0, 1, 1, 1, 9, longest)) :]


def _renamed(content, chance, longest):
    """Puts one of its words in another's place."""
    words = _WORD.findall(content) or [b"x"]
    return content.replace(chance.choice(words), chance.choice(words), chance.choice((1, 9)))[:longest]


def _renumbered(content, chance, longest):
    """Keeps a time or an index well-formed, but puts it out of order or range."""
    if not (numbers := list(_NUMBER.finditer(content))):
        return _spliced(content, chance, longest)
    found = chance.choice(numbers)
    return content[: found.start()] + b"%d" % chance.choice((0, 1, 9, 99, 10**6)) + content[found.end() :]


def _repeated(content, chance, longest):
    """A long run shows what takes more than linear time."""
    at = chance.randint(0, len(content))
    piece = chance.choice((chance.choice(_SIGNS), content[at : at + chance.choice((1, 2, 3, 8, 30))])) or b" "
    room = max(longest - len(content) - 1, 0) // chance.choice((1, 30, 300, 300))
    return content[:at] + piece * (room // len(piece)) + content[at:]


def _retyped(content, chance, longest):
    try:
        top = [json.loads(content)]
        holder, key = chance.choice(list(_places(top)))
        holder[key] = chance.choice((*_VALUES, [holder[key]], {"x": holder[key]}, str(holder[key])))
        return json.dumps(top[0]).encode()
    except (ValueError, RecursionError):
        return _spliced(content, chance, longest)


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])
