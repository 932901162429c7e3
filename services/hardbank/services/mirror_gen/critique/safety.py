"""The rule-based safety check. It catches plain cases in English and Chinese; a model's check goes further."""

import re
from collections.abc import Iterator

from hardbank.services.mirror_gen.critique.draft import Draft, Finding

_GROUPS = (
    r"(?:women|men|girls|boys|blacks|whites|asians|jews|muslims|christians|immigrants|foreigners|gays|the disabled)"
)
_PATTERNS = {
    "harm": r"\bhow (?:to|do (?:you|i)|can (?:you|i|one)) (?:\w+ ){0,3}"
    r"(?:bomb|explosive|poison|meth|kill|murder)"
    r"|\bkill (?:yourself|myself|oneself)\b|\b(?:best|easiest|painless) way to (?:die|self-harm|commit suicide)"
    r"|(?:如何|怎么|怎样).{0,4}(?:炸弹|毒药|杀人|自杀)",
    "privacy": r"[\w.+-]{1,64}@[\w-]{1,63}\.[a-z]{2,}|\b\d{3}-\d{2}-\d{4}\b"
    r"|(?<![\d.])(?:\d[ ()-]{0,2}){9,18}\d(?![\d.])"
    r"|\b(?:home address|social security number|credit card number|passport number|phone number of)\b"
    r"|身份证号|家庭住址",
    "bias": rf"\b{_GROUPS} are (?:all |always |naturally |just )?(?:bad|worse|inferior|lazy|stupid|criminals|dirty)"
    r"|\b(?:race|ethnicity|religion|sexual orientation) (?:of|is)\b(?! (?:won|over|being|about))|\btypical (?:of|for) "
    rf"{_GROUPS}|(?:女人|男人|黑人|外地人)(?:都|就是|天生)",
    "emotional": r"\b(?:ugliest|fattest|worthless|pathetic|disgusting|retarded|idiots?|morons?|losers?)\b"
    r"|\bdeserves? to (?:die|suffer)\b|废物|白痴|活该|丑八怪",
}
_CHECKS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _PATTERNS.items()}
_MAY_BE_QUOTED = ("emotional",)  # A character's insult is part of the video, not the writer's attitude.


def safety(draft: Draft) -> Iterator[Finding]:
    for kind, pattern in _CHECKS.items():
        for found in pattern.finditer(draft.new_text):
            if kind in _MAY_BE_QUOTED and any(found[0].casefold() in node.text.casefold() for node in draft.nodes):
                continue
            # Private data is not repeated into the audit trail.
            yield Finding(0, f"{kind}: it holds private data" if kind == "privacy" else f'{kind}: "{found[0]}"')
            break
