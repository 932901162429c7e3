"""Reads the start form's choices of models. It makes every path itself, from an upload."""

from collections.abc import Sequence

from hardbank.clients.console.web.forms import FieldError, Form
from hardbank.clients.console.web.request_context import RequestContext
from hardbank.clients.console.web.uploads import Uploads
from hardbank.shared.access.addresses import AGENT_SCHEMES
from hardbank.shared.access.callers import Role
from hardbank.shared.config.profiles import LEADERBOARD, NONE, RECORDED
from hardbank.shared.errors import NotAllowedError
from hardbank.shared.models.registry import PREFIXES

# The two choices that are no profile.
_PREDICTIONS, _INLINE = "upload:", "inline:"
_INLINE_KINDS = (*AGENT_SCHEMES, *PREFIXES)


def solver(context: RequestContext, uploads: Uploads, known: Sequence[str]) -> str:
    chosen = context.form.text("solver")
    if chosen == _PREDICTIONS:
        return _recorded(uploads, "predictions", "choose a file of predictions to upload")
    if chosen == _INLINE:
        return _address(context, "address", context.form.text("address"))
    return context.form.choice("solver", known)


def panel(context: RequestContext, uploads: Uploads, known: Sequence[str]) -> list[str]:
    found = [
        *_ticked(context.form, "solvers", known),
        *(_address(context, "addresses", each) for each in context.form.lines("addresses")),
        *(f"{RECORDED}{file}" for file in uploads.each("recordings")),
        *_leaderboard(uploads, "leaderboard"),
    ]
    if not found:
        raise FieldError(
            "leaderboard", "choose the models: upload a leaderboard or predictions files, or tick some to ask"
        )
    return found


def holdouts(context: RequestContext, uploads: Uploads, known: Sequence[str]) -> list[str]:
    return [*_ticked(context.form, "holdout", known), *_leaderboard(uploads, "held_out")]


def checker(context: RequestContext, uploads: Uploads, known: Sequence[str]) -> str:
    if context.form.text("checker") == _PREDICTIONS:
        return _recorded(uploads, "checker_predictions", "choose a file of the checker's predictions to upload")
    return context.form.choice("checker", ["", NONE, *known])


def _ticked(form: Form, field: str, known: Sequence[str]) -> list[str]:
    chosen = list(filter(None, form.texts(field)))
    if not set(chosen) <= set(known):
        raise FieldError(field, f"the {field} must be one of: {', '.join(known)}")
    return chosen


def _recorded(uploads: Uploads, field: str, refusal: str) -> str:
    if file := uploads.file(field):
        return f"{RECORDED}{file}"
    raise FieldError(field, refusal)


def _leaderboard(uploads: Uploads, field: str) -> list[str]:
    """The one file, or else the folder of them all, in which a zip is one model."""
    saved = uploads.each(field)
    return [f"{LEADERBOARD}{saved[0].parent if saved[1:] else saved[0]}"] if saved else []


def _address(context: RequestContext, field: str, address: str) -> str:
    if context.caller.role < Role.ADMIN:
        raise NotAllowedError("only an admin may give a solver's address. Pick a profile", reason="INLINE_MODEL")
    if not address.startswith(_INLINE_KINDS):
        raise FieldError(field, f"a solver's address starts with one of {', '.join(_INLINE_KINDS)}")
    return address
