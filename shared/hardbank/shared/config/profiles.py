"""Turns the name of a model into the profile that says how to reach it."""

from collections.abc import Mapping

from hardbank.shared.access.addresses import profile_name
from hardbank.shared.config.settings import Profile, suggestion
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.v1.model_pb2 import ModelSpec

LOCAL = "local"
NONE = "none"
RECORDED = "recorded:"
LEADERBOARD = "leaderboard:"
FROM_FILES = (RECORDED, LEADERBOARD)
FUNCTION = "function://"  # Then HOST:PORT/IDENTITY#NAME. The SDK writes it for a Python function that it serves.
MODEL_CHANGED = "MODEL_CHANGED"


def resolve_profile(profiles: Mapping[str, Profile], model: ModelSpec, role: str) -> Profile:
    name = model.spec or LOCAL
    if (listed := profile_name(name)) in profiles:
        return profiles[listed].named(listed, model.revision)
    if name != LOCAL and ":" not in name:
        name = name.partition("?")[0]  # It may be an address that lacks its scheme.
        raise InvalidInputError(
            f'there is no {role} named "{name}". {suggestion(name, [LOCAL, *profiles])}', reason="UNKNOWN_MODEL"
        )
    return Profile(spec=name, revision=model.revision)


def require_unchanged(role: str, expected: str, actual: str) -> None:
    """Refuses work that was ordered under another fingerprint. The Orchestrator then checks for an upgrade."""
    if expected and expected != actual:
        raise PreconditionError(
            f"the {role} has changed since this campaign began. Restore its profile, or start a new campaign",
            reason=MODEL_CHANGED,
        )
