"""What a campaign reads from the other services, and the shards and commissions that it sends them."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import Participant, Shard
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.materials_pb2 import ListMaterialsRequest, ListNodesRequest, Material
from hardbank.v1.mirror_gen_pb2 import Commission
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Entry
from hardbank.v1.verdict_store_pb2 import GetTallyRequest, GetTallyResponse, ListEntriesRequest, ListQuestionsRequest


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
    )


def shard(campaign: Campaign, entries: Sequence[Entry] = (), *, holdout: bool = False) -> Shard:
    """The entries with the campaign's solver and gate settings, or with its held-out solver."""
    spec, made = campaign.harden, Shard(campaign_id=campaign.campaign_id, entries=entries, limits=campaign.limits)
    if campaign.HasField("evaluate"):
        made.MergeFrom(Shard(solver=campaign.evaluate.solver, solver_info=campaign.solver, fresh=True))
        made.max_steps = campaign.evaluate.agent_max_steps
        return made
    made.max_steps, made.fresh, made.give_up = spec.settings.agent_max_steps, spec.fresh, campaign.give_up
    if holdout:
        made.MergeFrom(Shard(solver=spec.holdout, solver_info=campaign.holdout, holdout=True))
        return made
    gates = Shard(
        solver=spec.solver,
        solver_info=campaign.solver,
        commission=commission(campaign),
        count_no_answer_as_wrong=spec.settings.count_no_answer_as_wrong,
        thresholds=spec.settings.thresholds,
        panel=[Participant(spec=model, info=info) for model, info in zip(spec.panel, campaign.panel, strict=True)],
        panel_rule=spec.settings.panel_rule,
        checker=Participant(spec=spec.checker, info=campaign.checker) if campaign.HasField("checker") else None,
    )
    made.MergeFrom(gates)
    return made


async def entries(peers: Peers, campaign: Campaign, **filters: Any) -> list[Entry]:
    """`filters` are those of ListEntriesRequest."""
    listing = pages(peers.verdict_store.ListEntries, ListEntriesRequest(campaign_id=campaign.campaign_id, **filters))
    return [entry async for page in listing for entry in page.entries]
