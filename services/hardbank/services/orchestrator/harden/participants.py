"""Resolves the models of a hardening campaign, and refuses a set of them that cannot do its work."""

from hardbank.shared.config.profiles import LOCAL, NONE
from hardbank.shared.domain.thresholds import most_tries
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import DescribeSolverRequest
from hardbank.v1.campaign_pb2 import Campaign, HardenSpec
from hardbank.v1.gates_pb2 import PRESET_STRICT
from hardbank.v1.materials_pb2 import DescribeCaptionerRequest
from hardbank.v1.mirror_gen_pb2 import DescribeWriterRequest
from hardbank.v1.model_pb2 import Forecast, ModelInfo, ModelSpec, Preflight

_LARGEST_PANEL = 9


def fill_in(spec: HardenSpec) -> None:
    """Gives the solver, the writer and the checker their defaults."""
    spec.solver.spec, spec.writer.spec = spec.solver.spec or LOCAL, spec.writer.spec or LOCAL
    if not spec.checker.spec and spec.settings.preset == PRESET_STRICT:
        spec.checker.CopyFrom(spec.writer)
    if len(spec.panel) >= _LARGEST_PANEL:
        raise InvalidInputError(f"a panel can have {_LARGEST_PANEL} solvers", reason="BAD_SETTING")


async def describe(peers: Peers, campaign: Campaign, preflight: Preflight | None) -> tuple[Forecast, Forecast]:
    """Stores in the campaign what each of its models resolves to. Gives what one draft and one caption would use."""
    spec = campaign.harden

    async def solver(model: ModelSpec, *, as_checker: bool = False) -> ModelInfo:
        steps = spec.settings.agent_max_steps
        request = DescribeSolverRequest(solver=model, max_steps=steps, preflight=preflight, as_checker=as_checker)
        return (await peers.agent_gate.DescribeSolver(request)).solver

    campaign.solver.CopyFrom(await solver(spec.solver))
    campaign.ClearField("panel")
    campaign.panel.extend([await solver(member) for member in spec.panel])
    if spec.checker.spec not in ("", NONE):
        campaign.checker.CopyFrom(await solver(spec.checker, as_checker=True))
    if spec.holdout.spec:
        campaign.holdout.CopyFrom(await solver(spec.holdout))
    # With no materials the writer is never called, so its model need not be fetched or tried.
    of_writer = DescribeWriterRequest(writer=spec.writer, validate_only=not spec.material_set_id, preflight=preflight)
    writer = await peers.mirror_gen.DescribeWriter(of_writer)
    campaign.writer.CopyFrom(writer.writer)
    if not spec.captioner.spec:
        return writer.per_draft, Forecast()
    captioner = await peers.materials.DescribeCaptioner(
        DescribeCaptionerRequest(captioner=spec.captioner, preflight=preflight)
    )
    campaign.captioner.CopyFrom(captioner.captioner)
    return writer.per_draft, captioner.per_caption


def require_fit(campaign: Campaign) -> None:
    thresholds, gating = campaign.harden.settings.thresholds, [campaign.solver, *campaign.panel]
    fingerprints = [each.fingerprint for each in gating]
    repeats = thresholds.HasField("blind") or most_tries(thresholds.cheat) > 1
    fault = None
    if (repeats and any(each.predictions_id for each in gating)) or campaign.checker.predictions_id:
        fault = (
            "a recorded solver cannot be asked again, blind or with its options rotated, so it cannot serve at a "
            "strict gate or as the checker. Use --preset basic, or name it as --holdout"
        )
    elif len(set(fingerprints)) < len(fingerprints):
        fault = "the panel names one solver twice"
    elif campaign.holdout.fingerprint in fingerprints:
        fault = "the held-out solver must be one that took no part, and this one is at the gates"
    elif campaign.checker.name == LOCAL and not campaign.harden.material_set_id:
        fault = "the local checker needs materials. Give them, name another --checker, or use --checker none"
    if fault:
        raise InvalidInputError(fault, reason="UNFIT_MODEL")


def warnings(campaign: Campaign) -> list[str]:
    gating = {each.name for each in (campaign.solver, *campaign.panel)}
    found = []
    if campaign.checker.name in gating:
        found.append(
            f"The checker, {campaign.checker.name}, is also the solver, so it may doubt the very keys that are hard."
        )
    if campaign.holdout.metered and campaign.holdout.name in gating | {campaign.writer.name, campaign.checker.name}:
        found.append(f"The held-out solver, {campaign.holdout.name}, has the name of a model that took part.")
    return found
