"""Turns the modules' scores into a draft's critique."""

from collections.abc import Sequence

from hardbank.services.mirror_gen.critique.draft import Draft
from hardbank.services.mirror_gen.critique.rules import MODULES
from hardbank.shared.domain.verdicts import PASS_MARK, problems
from hardbank.shared.models.tokens import text_tokens
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.verdict_pb2 import Critique, ModuleScore

VERSION = 1  # Part of every writer's fingerprint. Raise it when a check changes.

_REVIEW_MARK = 0.4
_FEEDBACK_TOKENS = 450  # The estimate leans high, so this stays under 500.
_PROBLEM_LENGTH = 200


def by_rules(draft: Draft) -> list[ModuleScore]:
    scores = []
    for module, check in MODULES.items():
        findings = list(check(draft))
        score = min((finding.score for finding in findings), default=1)
        scores.append(
            ModuleScore(module=module, score=score, problems=[f.problem for f in findings], checked_by="rules")
        )
    return scores


def judged(modules: Sequence[ModuleScore], tries: int, failure: str = "") -> Critique:
    """The critique. The lowest score counts, so that good marks elsewhere never make up for a wrong key."""
    score = min(each.score for each in modules)
    unsafe = any(each.module == "safety" and each.score < PASS_MARK for each in modules)
    result = pb.CRITIQUE_RESULT_PASSED
    if unsafe or score < _REVIEW_MARK:
        result = pb.CRITIQUE_RESULT_NEEDS_REVIEW
    elif failure or score < PASS_MARK:
        result = pb.CRITIQUE_RESULT_LOW_CONFIDENCE
    return Critique(result=result, score=score, modules=modules, tries=tries, safety_finding=unsafe, failure=failure)


def feedback(critique: Critique) -> str:
    """The specific problems, the worst first, as far as they fit."""
    text = "Your draft has these problems. Write it again without them, or decline."
    for problem in problems(critique):
        if text_tokens(longer := f"{text}\n- {problem[:_PROBLEM_LENGTH]}") > _FEEDBACK_TOKENS:
            break
        text = longer
    return text
