"""Resolves the specs of solvers, and tells when two are one."""

from collections import Counter
from collections.abc import Sequence

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import DescribeSolverRequest
from hardbank.v1.model_pb2 import ModelInfo, ModelSpec, Preflight


async def describe(
    peers: Peers, model: ModelSpec, max_steps: int, preflight: Preflight | None = None, *, as_checker: bool = False
) -> ModelInfo:
    if len(model.name) > limits.MAX_ID_LENGTH or not model.name.isprintable():
        message = f"a model's name must be printable text of at most {limits.MAX_ID_LENGTH} characters"
        raise InvalidInputError(message, reason="BAD_SETTING")
    request = DescribeSolverRequest(solver=model, max_steps=max_steps, preflight=preflight, as_checker=as_checker)
    info = (await peers.agent_gate.DescribeSolver(request)).solver
    info.name = model.name or info.name
    return info


def require_distinct(panel: Sequence[ModelInfo], what: str = "the panel") -> None:
    """Recordings under different names may well agree on every question of a small bank."""
    seen = Counter((each.fingerprint, each.name if each.predictions_id else "") for each in panel)
    for each in panel:
        if seen[each.fingerprint, each.name if each.predictions_id else ""] > 1:
            raise InvalidInputError(f"{what} names one solver twice: {each.name}", reason="UNFIT_MODEL")


def distinct_names(panel: Sequence[ModelInfo]) -> list[str]:
    """Their names, with a number after any that is taken already."""
    found: dict[str, None] = {}
    for each in panel:
        name, number = each.name, 1
        while name in found:
            name = f"{each.name} ({(number := number + 1)})"
        found[name] = None
    return list(found)
