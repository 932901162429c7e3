"""What callers can name: the targets so far, and the server's profiles."""

from collections.abc import Mapping

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.shared.config.profiles import RECORDED
from hardbank.shared.config.settings import Profile
from hardbank.shared.models.registry import is_model
from hardbank.shared.rpc.paging import Page
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign


def targets(connection: sa.Connection, request: pb.ListTargetsRequest) -> pb.ListTargetsResponse:
    columns, page = store.campaigns.c, Page(request)
    groups = sa.select(sa.func.max(columns.seq).label("latest"), sa.func.count().label("size"))
    each = groups.where(columns.target != "").group_by(columns.target).subquery()
    query = sa.select(columns.seq, columns.target, each.c.size, columns.body).join(each, each.c.latest == columns.seq)
    found, token = page.cut(
        [
            (seq, pb.Target(name=name, campaign_count=size, latest=Campaign.FromString(body)))
            for seq, name, size, body in connection.execute(page.narrow(query, columns.seq, newest_first=True))
        ]
    )
    return pb.ListTargetsResponse(targets=found, next_page_token=token)


def profiles(named: Mapping[str, Profile]) -> pb.ListProfilesResponse:
    specs = {name: named[name].spec or name for name in sorted(named)}
    usable = {name: spec for name, spec in specs.items() if not spec.startswith(RECORDED)}
    return pb.ListProfilesResponse(
        profiles=[pb.Profile(name=name, is_model=is_model(spec)) for name, spec in usable.items()]
    )
