"""When a gate has asked often enough. Each rule gives True or False once it is sure, and None until then."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import comparable
from hardbank.shared.domain.thresholds import most_tries
from hardbank.v1 import gates_pb2
from hardbank.v1.gates_pb2 import HabitRule, PanelRule, Race

_COST_OF_A_FLIP = 2
_AGREEMENT = 0.75


def rotated(options: Sequence[str], turn: int) -> list[str]:
    """The first try has the bank's order. Options that refer to one another keep it."""
    shift = turn % len(options) if turn and not refer_to_each_other(options) else 0
    return [*options[shift:], *options[:shift]]


def hits(picks: Sequence[str], text: str) -> int:
    return list(map(comparable, picks)).count(comparable(text)) if picks else 0


def race(rule: Race, key: str, picks: Sequence[str]) -> bool | None:
    """Whether enough picks were right before enough were wrong."""
    right = hits(picks, key)
    return True if right >= rule.right else False if len(picks) - right >= rule.wrong else None


def favourite(key: str, picks: Sequence[str], blind_picks: Sequence[str]) -> tuple[str, int]:
    """The wrong option that the solver favours with the material, and its habit score. Empty if it picked none."""
    misses = [pick for pick in picks if pick and comparable(pick) != comparable(key)]
    scores = [(miss, 2 * hits(misses, miss) - len(misses) + hits(blind_picks, miss)) for miss in misses]
    return max(scores, key=itemgetter(1), default=("", 0))


def agree_against(key: str, picks_by_solver: Sequence[Sequence[str]]) -> bool | None:
    """Whether a panel favours one wrong option, which is what a wrong key looks like. None when it is no panel."""
    answered = [picks for picks in picks_by_solver if any(picks)]
    if len(answered) < 2:
        return None
    rivals = Counter(text for text, score in (favourite(key, picks, ()) for picks in answered) if score > 0)
    return max(rivals.values(), default=0) >= _AGREEMENT * len(answered)


def habit(rule: HabitRule, text: str, score: int, mirror_picks: Sequence[str]) -> bool | None:
    """Whether picking `text` is a habit, given its score so far and the picks on the mirror."""
    same = hits(mirror_picks, text)
    score = min(score, rule.sure - 1) + same - _COST_OF_A_FLIP * (len(mirror_picks) - same)
    return True if score >= rule.sure else False if score <= rule.clear else None


def panel(rule: PanelRule.ValueType, size: int, votes: Sequence[bool | None]) -> bool | None:
    """Whether enough solvers voted True. One that could not vote, or has not yet, might go either way."""
    needed = {gates_pb2.PANEL_RULE_MAJORITY: size // 2 + 1, gates_pb2.PANEL_RULE_ALL: size}.get(rule, 1)
    return True if votes.count(True) >= needed else False if size - votes.count(False) < needed else None


def describe(rule: Race) -> str:
    return "one try" if most_tries(rule) == 1 else f"{rule.right} right before {rule.wrong} wrong"
