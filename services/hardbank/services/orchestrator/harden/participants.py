"""Resolves the models of a hardening campaign, and refuses a set of them that cannot do its work."""

from hardbank.services.orchestrator.campaign import solvers, sources, speech
from hardbank.shared import limits, wording
from hardbank.shared.config.profiles import LOCAL, NONE
from hardbank.shared.domain.campaigns import checker_of, checks_all_keys, is_calibrated
from hardbank.shared.domain.thresholds import most_tries
from hardbank.shared.domain.verdicts import model_behind
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import Participant
from hardbank.v1.campaign_pb2 import Campaign, HardenSpec
from hardbank.v1.gates_pb2 import PRESET_CALIBRATED, PRESET_STRICT, Race
from hardbank.v1.materials_pb2 import DescribeCaptionerRequest
from hardbank.v1.mirror_gen_pb2 import DescribeWriterRequest
from hardbank.v1.model_pb2 import Forecast, ModelInfo, ModelSpec, Preflight

_LARGEST_PANEL = 9
_ANY_REVISION = "any"


def fill_in(spec: HardenSpec) -> None:
    """Gives the solver, the writer and the checker their defaults."""
    spec.solver.spec, spec.writer.spec = spec.solver.spec or LOCAL, spec.writer.spec or LOCAL
    if not spec.checker.spec and spec.settings.preset == PRESET_STRICT:
        spec.checker.CopyFrom(spec.writer)
    fault = None
    if max(len(spec.panel), len(spec.more_holdouts)) >= limits.MAX_MODELS:
        fault = f"a campaign can have {limits.MAX_MODELS:,} solvers, and as many held-out ones"
    elif len(spec.panel) >= _LARGEST_PANEL and spec.settings.preset != PRESET_CALIBRATED:
        fault = f"a panel can have {_LARGEST_PANEL} solvers. For more, use {wording.option('--preset', 'calibrated')}"
    elif spec.more_holdouts and not spec.holdout.spec:
        fault = "more_holdouts needs a holdout"
    if fault:
        raise InvalidInputError(fault, reason="BAD_SETTING")


async def describe(
    peers: Peers, campaign: Campaign, preflight: Preflight | None, *, own_material: bool = False
) -> tuple[Forecast, Forecast]:
    """Stores in the campaign what each of its models resolves to. Gives what one draft and one caption would use.

    `own_material` says that some question brings a passage or images, from which a model can write its mirror.
    """
    spec = campaign.harden

    async def solver(model: ModelSpec, *, as_checker: bool = False) -> ModelInfo:
        return await solvers.describe(peers, model, spec.settings.agent_max_steps, preflight, as_checker=as_checker)

    campaign.solver.CopyFrom(await solver(spec.solver))
    campaign.ClearField("panel")
    campaign.panel.extend([await solver(member) for member in spec.panel])
    if checker_of(spec).spec not in ("", NONE):
        campaign.checker.CopyFrom(await solver(checker_of(spec), as_checker=True))
    if spec.holdout.spec:
        campaign.holdout.CopyFrom(await solver(spec.holdout))
    campaign.ClearField("more_holdouts")
    campaign.more_holdouts.extend([await solver(each) for each in spec.more_holdouts])
    # With no materials the writer is never called, so its model need not be fetched or tried.
    writes = (
        spec.material_set_id
        or campaign.writer.fingerprint
        or ((own_material or spec.settings.repair) and spec.writer.spec != LOCAL)
    )
    of_writer = DescribeWriterRequest(writer=spec.writer, validate_only=not writes, preflight=preflight)
    writer = await peers.mirror_gen.DescribeWriter(of_writer)
    campaign.writer.CopyFrom(writer.writer)
    await speech.describe(peers, campaign, preflight)
    if not spec.captioner.spec:
        return writer.per_draft, Forecast()
    captioner = await peers.materials.DescribeCaptioner(
        DescribeCaptionerRequest(captioner=spec.captioner, preflight=preflight, batch=campaign.limits.batch)
    )
    campaign.captioner.CopyFrom(captioner.captioner)
    return writer.per_draft, captioner.per_caption


def require_fit(campaign: Campaign) -> None:
    """Refuses models that cannot serve at the gates, and fits the thresholds to those that are recorded."""
    thresholds, gating = campaign.harden.settings.thresholds, [campaign.solver, *campaign.panel]
    repeats = thresholds.HasField("blind") or most_tries(thresholds.cheat) > 1
    solvers.require_distinct(gating)
    if campaign.checker.predictions_id:
        thresholds.key.CopyFrom(Race(right=1, wrong=1))  # It has one answer to give.
    fault = None
    if is_calibrated(campaign) and all(each.predictions_id for each in gating):
        thresholds.ClearField("blind")
    elif repeats and any(each.predictions_id for each in gating) and not is_calibrated(campaign):
        fault = (
            "a recorded solver cannot be asked again, blind or with its options rotated, so it cannot serve at a "
            f"strict gate. Use {wording.option('--preset', 'basic or calibrated')}, "
            f"or name it {wording.either('as', 'under')} {wording.option('--holdout')}"
        )
    if campaign.harden.settings.repair:
        fault = fault or _why_no_repair(campaign)
    if campaign.checker.name == LOCAL and not campaign.harden.material_set_id:
        fault = fault or (
            f"the local checker needs materials. Give them, name another {wording.option('--checker')}, "
            f"or use {wording.option('--checker', 'none')}"
        )
    if fault:
        raise InvalidInputError(fault, reason="UNFIT_MODEL")


def _why_no_repair(campaign: Campaign) -> str | None:
    drop = f"{wording.either('drop', 'untick')} {wording.option('--repair')}"
    if any(each.predictions_id for each in (campaign.solver, *campaign.panel)):
        return f"a recorded solver cannot answer a repaired question. Name a solver that can be asked, or {drop}"
    if not campaign.writer.metered:
        return f"the local writer cannot repair a question. Name a model {wording.given_with('--writer')}, or {drop}"
    return None


async def require_held_out(peers: Peers, campaign: Campaign) -> None:
    """Refuses a held-out solver that took part. A declared revision does not make an agent another one."""

    async def identity(model: Participant) -> str:
        if model.info.predictions_id:
            return model.info.predictions_id
        unrevised = ModelSpec(spec=model.spec.spec, revision=_ANY_REVISION)
        return (await solvers.describe(peers, unrevised, campaign.harden.settings.agent_max_steps)).fingerprint

    if not (held := sources.holdouts(campaign)):
        return
    roles = {campaign.checker.predictions_id: "the checker"}
    roles |= {await identity(each): f"at the gates, as {each.info.name}" for each in sources.solvers(campaign)}
    for each in held:
        if role := roles.get(await identity(each)):
            message = f"the held-out solver must be one that took no part, and {each.info.name} is {role}"
            raise InvalidInputError(message, reason="UNFIT_MODEL")
    solvers.require_distinct([each.info for each in held], wording.option("--holdout"))


def warnings(campaign: Campaign) -> list[str]:
    gating, checker = [campaign.solver, *campaign.panel], campaign.checker
    named = {each.name for each in gating}
    found = []
    one = model_behind(checker.name)
    if campaign.writer.metered and one == model_behind(campaign.writer.name) and one in map(model_behind, named):
        found.append(
            f"The writer, the solver and the checker are one model, {checker.name}, so its mistakes confirm one "
            f"another. Name another model {wording.given_with('--checker')}."
        )
    if campaign.harden.settings.repair and (checker.name in ("", LOCAL) or checker.predictions_id):
        found.append("No model checks the repairs, so those that the solver misses will wait for a person.")
    is_solver = checker.name in named or checker.predictions_id in {each.predictions_id or None for each in gating}
    if is_solver and checks_all_keys(campaign):
        found.append(f"The checker, {checker.name}, is also the solver, so it may doubt the very keys that are hard.")
    return found + [
        f"The held-out solver, {each.name}, has the name of a model that took part."
        for each in (campaign.holdout, *campaign.more_holdouts)
        if (each.metered or each.predictions_id) and each.name in named | {campaign.writer.name, checker.name}
    ]
