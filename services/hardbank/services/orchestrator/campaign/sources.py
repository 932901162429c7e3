"""What a campaign reads from the other services, and the shards and commissions that it sends them."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from google.protobuf.duration_pb2 import Duration

from hardbank.services.orchestrator.campaign.feeder import SHARD_SIZE
from hardbank.shared.batching import chunks
from hardbank.shared.domain.campaigns import checker_of, checks_all_keys, is_calibrated, is_fresh, models_of, spec_of
from hardbank.shared.domain.identity import shared_material
from hardbank.shared.rpc.paging import MAX_PAGE_SIZE, pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import Participant, Shard
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.materials_pb2 import ListMaterialsRequest, ListNodesRequest, Material
from hardbank.v1.mirror_gen_pb2 import Commission, DescribeWriterRequest
from hardbank.v1.model_pb2 import Forecast, ModelInfo, ModelSpec
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Entry, VerdictKind
from hardbank.v1.verdict_store_pb2 import GetTallyRequest, GetTallyResponse, ListEntriesRequest, ListQuestionsRequest

_WRITER_STOPS_AFTER = Duration(seconds=15)  # So long, and one call, is the most that a pause waits for it.


async def bank_questions(peers: Peers, bank_id: str) -> AsyncIterator[Question]:
    async for page in pages(peers.verdict_store.ListQuestions, ListQuestionsRequest(bank_id=bank_id)):
        for question in page.questions:
            yield question


async def materials_by_video(peers: Peers, material_set_id: str) -> dict[str, Material]:
    if not material_set_id:
        return {}
    listing = pages(peers.materials.ListMaterials, ListMaterialsRequest(material_set_id=material_set_id))
    return {material.video_id: material async for page in listing for material in page.materials}


async def node_ids(peers: Peers, material_id: str) -> set[str]:
    listing = pages(peers.materials.ListNodes, ListNodesRequest(material_id=material_id))
    return {node.node_id async for page in listing for node in page.nodes}


async def tally(peers: Peers, campaign: Campaign) -> GetTallyResponse:
    return await peers.verdict_store.GetTally(GetTallyRequest(campaign_id=campaign.campaign_id))


def commission(campaign: Campaign) -> Commission:
    return Commission(
        campaign_id=campaign.campaign_id,
        writer=campaign.harden.writer,
        writer_fingerprint=campaign.writer.fingerprint,
        fresh=campaign.harden.fresh,
        limits=campaign.limits,
        native_tools=campaign.writer.native_tools,
        stop_after=_WRITER_STOPS_AFTER,
    )


async def per_draft(peers: Peers, campaign: Campaign, sample: Sequence[Entry]) -> Forecast:
    """What one mirror or new question would use, on videos like those of the sample."""
    videos = [entry.material_id for entry in sample if entry.material_id]
    request = DescribeWriterRequest(writer=campaign.harden.writer, material_ids=videos)
    return (await peers.mirror_gen.DescribeWriter(request)).per_draft


def solvers(campaign: Campaign) -> list[Participant]:
    """The solver and the rest of its panel."""
    specs = campaign.calibrate.solvers or (campaign.harden.solver, *campaign.harden.panel)
    return _participants(specs, (campaign.solver, *campaign.panel))


def price_notes(campaign: Campaign) -> list[str]:
    """For the assumptions of an estimate."""
    return [f"Costs are at {source}." for source in sorted({each.price_source for each in models_of(campaign)} - {""})]


def holdouts(campaign: Campaign) -> list[Participant]:
    if not campaign.HasField("holdout"):
        return []
    spec = campaign.harden
    return _participants((spec.holdout, *spec.more_holdouts), (campaign.holdout, *campaign.more_holdouts))


def _participants(specs: Iterable[ModelSpec], infos: Iterable[ModelInfo]) -> list[Participant]:
    return [Participant(spec=spec, info=info) for spec, info in zip(specs, infos, strict=True)]


def _left_out(campaign: Campaign) -> list[str]:
    """Where materials were given, a video that they lack is missing, and is never done without."""
    return [kind for kind in spec_of(campaign).ask_without if kind != "video" or not campaign.material_set_id]


def one_try_shard(campaign: Campaign, model: Participant, entries: Sequence[Entry], *, holdout: bool = False) -> Shard:
    """The entries, for one model to try once each."""
    return Shard(
        campaign_id=campaign.campaign_id,
        entries=entries,
        solver=model.spec,
        solver_info=model.info,
        max_steps=campaign.calibrate.agent_max_steps or campaign.harden.settings.agent_max_steps,
        limits=campaign.limits,
        fresh=is_fresh(campaign),
        give_up=campaign.give_up,
        holdout=holdout,
        calibrate=not holdout,
        ask_without=_left_out(campaign),
        without_images=campaign.without_images,
    )


def shard(campaign: Campaign, entries: Sequence[Entry] = ()) -> Shard:
    """The entries with the campaign's solvers and gate settings."""
    spec, made = campaign.harden, Shard(campaign_id=campaign.campaign_id, entries=entries, limits=campaign.limits)
    made.ask_without.extend(_left_out(campaign))
    made.without_images = campaign.without_images
    if campaign.HasField("evaluate"):
        made.MergeFrom(Shard(solver=campaign.evaluate.solver, solver_info=campaign.solver, fresh=True))
        made.max_steps = campaign.evaluate.agent_max_steps
        return made
    made.max_steps, made.fresh, made.give_up = spec.settings.agent_max_steps, spec.fresh, campaign.give_up
    panel = solvers(campaign)
    if is_calibrated(campaign):  # The recorded ones have said all that they can. A shard still needs one solver.
        panel = [each for each in panel if not each.info.predictions_id] or panel[:1]
    gates = Shard(
        solver=panel[0].spec,
        solver_info=panel[0].info,
        commission=commission(campaign),
        count_no_answer_as_wrong=spec.settings.count_no_answer_as_wrong,
        thresholds=spec.settings.thresholds,
        panel=panel[1:],
        panel_rule=spec.settings.panel_rule,
        checker=Participant(spec=checker_of(spec), info=campaign.checker) if campaign.HasField("checker") else None,
        checks_only_repairs=campaign.HasField("checker") and not checks_all_keys(campaign),
    )
    made.MergeFrom(gates)
    return made


def grouped(found: Iterable[Entry]) -> list[Entry]:
    """Those about one video or passage side by side, for a vendor's prompt cache, and otherwise in their order."""
    groups: dict[object, list[Entry]] = {}
    for at, entry in enumerate(found):
        groups.setdefault(shared_material(entry) or at, []).append(entry)
    return [entry for group in groups.values() for entry in group]


async def to_ask(peers: Peers, campaign: Campaign, verdict: VerdictKind.ValueType) -> AsyncIterator[Sequence[Entry]]:
    """A shard's worth at a time. For a provider's model, all from the first video or passage on are grouped."""
    caches = any(each.info.metered and each.info.needs_materials for each in solvers(campaign))
    request = ListEntriesRequest(campaign_id=campaign.campaign_id, verdict=verdict)
    request.page_size = MAX_PAGE_SIZE if caches else SHARD_SIZE
    to_group: list[Entry] = []
    async for page in pages(peers.verdict_store.ListEntries, request):
        if to_group or (caches and any(map(shared_material, page.entries))):
            to_group += page.entries
            continue
        for chunk in chunks(page.entries, SHARD_SIZE):
            yield chunk
    for chunk in chunks(grouped(to_group), SHARD_SIZE):
        yield chunk


async def entries(peers: Peers, campaign: Campaign, **filters: Any) -> list[Entry]:
    """`filters` are those of ListEntriesRequest."""
    listing = pages(peers.verdict_store.ListEntries, ListEntriesRequest(campaign_id=campaign.campaign_id, **filters))
    return [entry async for page in listing for entry in page.entries]
