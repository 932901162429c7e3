"""Checks, before anything is paid for, that a campaign's models can take batches."""

from hardbank.shared import wording
from hardbank.shared.config.profiles import LOCAL, RECORDED
from hardbank.shared.errors import InvalidInputError, UnavailableError
from hardbank.shared.models.agent.inquiry import may_explore
from hardbank.shared.models.batches.api import BatchApiError
from hardbank.shared.models.batches.rules import PASSING
from hardbank.shared.models.failure import Cause
from hardbank.shared.models.metered import Model, Models
from hardbank.shared.models.registry import is_model
from hardbank.shared.models.retries import as_error
from hardbank.v1.agent_gate_pb2 import CheckBatchSupportRequest


async def check(models: Models, request: CheckBatchSupportRequest) -> list[str]:
    """Gives warnings of the work that goes direct."""
    warnings, batched = [], False
    everyone = [*request.solvers, *request.others, *[request.checker] * request.HasField("checker")]
    for at, spec in enumerate(everyone):
        profile = models.resolve(spec, "model")
        if not is_model(profile.spec):
            if profile.spec != LOCAL and not profile.spec.startswith(RECORDED):
                warnings.append("Your own agent is called directly, not in batches.")
        elif profile.batch:
            await _require_api(models.open(profile))
            batched = True
            if at < len(request.solvers) and request.has_materials and profile.mode == "agent":
                warnings.append(
                    f"{spec.spec} explores each video in steps, so those calls go direct, at the full price. For "
                    "batches, set mode: one_call in its profile. At OpenAI, extra_body: {service_tier: flex} "
                    "costs as little."
                )
            if at < len(request.solvers) and request.has_materials and profile.mode == "video":
                warnings.append(f"{spec.spec} gets each video itself, so those calls go direct, at the full price.")
            checks = request.HasField("checker") and at == len(everyone) - 1
            if checks and request.has_materials and may_explore(profile, profile.checker_steps):
                warnings.append(
                    f"The checker, {spec.spec}, explores frames and long texts in steps, so those calls go direct, at "
                    "the full price."
                )
    return list(dict.fromkeys(warnings)) if batched else ["No model of this campaign takes batches, so none is sent."]


async def _require_api(model: Model) -> None:
    provider, said = model.client.provider, "its provider has none"
    try:
        if api := provider.batch_api():
            return await api.check()
    except BatchApiError as error:
        failure, said = error.failure, provider.address.quoted(error.failure.said)
        if failure.cause in (Cause.BAD_KEY, Cause.QUOTA):
            raise as_error(failure, provider.model, provider.address) from error
        if failure.cause in PASSING and error.status != 200:
            raise UnavailableError(
                f"the batch API at {provider.address.shown} could not be reached ({said})"
            ) from error
    raise InvalidInputError(
        f"{model.name} at {provider.address.shown} has no batch API ({said}). "
        f"{wording.either('Leave out', 'Untick')} {wording.option('--batch')}, or set batch: false in its profile",
        reason="NO_BATCH_API",
    )
