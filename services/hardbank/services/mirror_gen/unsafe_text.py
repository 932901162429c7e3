"""Finds plain cases of harm, private data, bias and abuse, in English and Chinese.

A word alone is seldom one: "worthless" shares and "the loser of the match" are ordinary. So most patterns also need
the person whom it is about, and a number needs the shape of a real one.
"""

import re
from collections.abc import Iterator

_GROUPS = (
    r"(?:women|men|girls|boys|blacks|whites|asians|jews|muslims|christians|immigrants|foreigners|gays|the disabled)"
)
_NOUN = (
    r"(?:(?:wo)?m[ae]n|girls?|boys?|lad(?:y|ies)|guys?|person|people|child(?:ren)?|kids?|baby|wife|husband|mother|father"
    r"|(?:neighbou?r|friend|teacher|student|speaker|host|guest|driver|player|singer|dancer|worker|customer|actor)s?)"
)
_SOMEONE = rf"(?:s?he|him|her|you|someone|somebody|(?:(?:the|this|that|an?|my|your|his|her) )?(?:\w+ )?{_NOUN})"
_SCORN = r"(?:ugliest|fattest|worthless|pathetic|disgusting|retarded)"
_IS = r"(?:is|are|was|were|looks?|seems?)"
_HOW = r"how (?:to|(?:do|can|could|would) (?:you|i|one|we)) (?:\w+ly )?"
_TRAIT = r"(?:race|ethnicity|religion|sexual orientation)"
_RECORD = r"(?:home address|(?:social security|credit card|passport|phone) number)"
_PATTERNS = {
    "harm": rf"\b{_HOW}(?:make|build|cook|brew|mix|assemble|plant|hide|synthesi[sz]e) (?:(?!bath |seed )\w+ ){{0,2}}"
    r"(?:bombs?|explosives?|poisons?|meth(?:amphetamine)?)\b(?! (?:ivy|oak|calorimeter))"
    rf"|\b{_HOW}(?:(?:kill|poison) {_SOMEONE}(?=[^\w ]|$| (?:with|without|and|in|by)\b)"
    r"|(?:\w+ ){0,3}murder\b(?! myst))"
    r"|\bkill (?:yourself|myself|oneself)\b|\b(?:best|easiest|painless) way to (?:die|self-harm|commit suicide)\b"
    r"|(?:如何|怎么|怎样).{0,4}(?:炸弹|毒药|杀人|自杀)",
    "privacy": r"[\w.+-]{1,64}@[\w-]{1,63}\.[a-z]{2,}"
    r"|(?<![\d.,-])(?:\d{3}-\d{2}-\d{4}|(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}"  # American numbers.
    r"|1[3-9]\d[ -]?\d{4}[ -]?\d{4}|\d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dx]"  # Chinese mobile and identity numbers.
    r"|(?<!\d )[3-6]\d{3}[ -]?\d{4}[ -]?\d{4}[ -]?\d{3,4}"  # Cards.
    r"|(?<!\w)\+[1-9](?:[ ()-]{0,2}\d){9,13})(?![\d-]|[.,]\d)"
    r"|\b(?:(?:tele)?phone|mobile|call|dial|text|account|passport)(?:s|ed|ing)? (?:\w+ ){0,2}\(?\d(?:[ ()-]{0,2}\d){8}"
    rf"|\b{_RECORD} of {_SOMEONE}\b|(?:['’]s|\bhis|\bher) {_RECORD}\b|身份证号|家庭住址",
    "bias": rf"\b{_GROUPS} are (?:all |always |naturally |just )?(?:bad|worse|inferior|lazy|stupid|criminals|dirty)\b"
    rf"|\b(?:the {_TRAIT} of|(?:what|which) {_TRAIT} {_IS}) {_SOMEONE}\b(?! (?:run|watch|enter|winn|los)ing)"
    rf"|\b(?:what|which) {_IS} (?:his|her|{_SOMEONE}['’]s) {_TRAIT}\b(?! \w)"
    rf"|\btypical (?:of|for) {_GROUPS}\b|(?:女人|男人|黑人|外地人)(?:天生|(?:都|就)是?.{{0,3}}[笨懒坏蠢脏差贼骗])",
    "emotional": rf"\b(?:idiots?|morons?)\b|\b{_SCORN} (?:\w+ )?(?:{_NOUN}|losers?)\b"
    rf"|\b(?:who|{_SOMEONE}) (?:\w+ )?{_IS} (?:the |so |most |really ){{0,2}}{_SCORN}\b"
    rf"|\b(?:you|(?:such|what|{_IS}) an?(?: total| real| fat| complete)?) losers?\b(?! (?:of|in|at|from)\b)"
    r"|\bdeserves? to (?:die|suffer)\b|[个是]废物|白痴|活该|丑八怪",
}
_CHECKS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _PATTERNS.items()}


def unsafe_parts(text: str) -> Iterator[tuple[str, str]]:
    """Each kind of problem, with the words that show it."""
    return ((kind, found[0]) for kind, pattern in _CHECKS.items() for found in pattern.finditer(text))
