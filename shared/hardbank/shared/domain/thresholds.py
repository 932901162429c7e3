"""The presets' thresholds. docs/strict.md derives their error rates."""

from hardbank.shared.errors import InvalidInputError
from hardbank.v1.gates_pb2 import PRESET_CALIBRATED, PRESET_STRICT, HabitRule, Preset, Race, Thresholds

_MOST = 20
_KEY = Race(right=2, wrong=2)
_BASIC = Thresholds(cheat=Race(right=1, wrong=1), habit=HabitRule(sure=2, clear=0), key=_KEY)
_STRICT = Thresholds(
    blind=Race(right=4, wrong=2), cheat=Race(right=3, wrong=2), habit=HabitRule(sure=5, clear=1), key=_KEY
)
_CALIBRATED = Thresholds(blind=_STRICT.blind, cheat=_BASIC.cheat, habit=_BASIC.habit, key=_KEY)
_OF_PRESET = {PRESET_STRICT: _STRICT, PRESET_CALIBRATED: _CALIBRATED}


def of_preset(preset: Preset.ValueType, given: Thresholds) -> Thresholds:
    """Each gate's rule is the given one, whole, or else the preset's."""
    rules = {field.name: rule for each in (_OF_PRESET.get(preset, _BASIC), given) for field, rule in each.ListFields()}
    for gate, rule in rules.items():
        if gate == "habit" and not -_MOST <= rule.clear <= rule.sure - 2 <= _MOST - 2:
            raise InvalidInputError(
                f"habit needs clear at least 2 below sure, both within {_MOST} of 0", reason="BAD_SETTING"
            )
        if gate != "habit" and not (1 <= rule.right <= _MOST and 1 <= rule.wrong <= _MOST):
            raise InvalidInputError(
                f"the {gate} threshold needs right and wrong from 1 to {_MOST}", reason="BAD_SETTING"
            )
    return Thresholds(**rules)


def most_tries(race: Race) -> int:
    return max(race.right + race.wrong - 1, 0)
