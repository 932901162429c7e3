"""Lets a live page ask whether its campaign has changed, so that one which has not costs no more than that."""

from starlette.requests import Request

from hardbank.shared.hashing import digest
from hardbank.v1.campaign_pb2 import Campaign


def version(campaign: Campaign) -> str:
    return digest(campaign)[:16]


def has_seen(request: Request, campaign: Campaign) -> bool:
    return request.headers.get("hardbank-seen") == version(campaign)
