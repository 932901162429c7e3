"""The fixed list of maintenance actions."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta

from hardbank.shared import names
from hardbank.shared.access.callers import Caller, Role
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.errors import InvalidInputError, NotAllowedError, PreconditionError
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.ops_pb2 import ActionInfo, OperationOptions

NAMES = {number: name.replace("_", "-") for number, name in names.short(list(pb.Action.items())).items()}
RISKS = names.short(list(pb.Risk.items()))
STATES = names.short(list(pb.OperationState.items()))

LONGEST = timedelta(hours=24)
_OLDEST = timedelta(days=10_000)
_HOUR = timedelta(hours=1)
_PRUNING = ("dry_run", "older_than")
_IDS_SHOWN = 5


@dataclass(frozen=True)
class Rules:
    description: str
    risk: pb.Risk.ValueType
    timeout: timedelta
    takes: Collection[str] = ()
    older_than: timedelta | None = None
    shows_secrets: bool = False

    @property
    def least_role(self) -> Role:
        return Role.ADMIN if self.shows_secrets or self.risk == pb.RISK_DANGEROUS else Role.OPERATOR


ACTIONS: dict[pb.Action.ValueType, Rules] = {
    pb.ACTION_BACKUP: Rules(
        "Write all the state to one file, while work goes on.",
        pb.RISK_SAFE,
        6 * _HOUR,
        ("without_videos",),
        shows_secrets=True,
    ),
    pb.ACTION_RESTORE: Rules("Replace all the state with a backup's.", pb.RISK_DANGEROUS, 6 * _HOUR, ("dry_run",)),
    pb.ACTION_PRUNE_SPANS: Rules(
        "Delete the audit trails of campaigns that ended long ago.",
        pb.RISK_DANGEROUS,
        _HOUR,
        _PRUNING,
        timedelta(days=90),
    ),
    pb.ACTION_PRUNE_FRAMES: Rules(
        "Delete old frames from the cache.", pb.RISK_MODERATE, _HOUR, _PRUNING, timedelta(days=30)
    ),
    pb.ACTION_CHECK_MATERIALS: Rules(
        "Find materials that are orphaned, missing, damaged or stale.", pb.RISK_SAFE, _HOUR, ("read_videos",)
    ),
    pb.ACTION_PRUNE_MATERIALS: Rules(
        "Delete the materials and images that nothing uses.", pb.RISK_DANGEROUS, _HOUR, _PRUNING, timedelta(days=1)
    ),
    pb.ACTION_REINDEX: Rules(
        "Rebuild the database's indexes, and update the embeddings for search.", pb.RISK_MODERATE, 6 * _HOUR
    ),
}


def described(action: pb.Action.ValueType) -> ActionInfo:
    rules = ACTIONS[action]
    info = ActionInfo(action=action, name=NAMES[action], description=rules.description, risk=rules.risk)
    info.least_role = str(rules.least_role)
    info.timeout.FromTimedelta(rules.timeout)
    if rules.older_than is not None:
        info.older_than.FromTimedelta(rules.older_than)
    return info


def admit(action: pb.Action.ValueType, given: OperationOptions, caller: Caller) -> OperationOptions:
    """Gives the options with their defaults."""
    if action not in ACTIONS:
        raise InvalidInputError(f"the action must be one of {', '.join(NAMES.values())}", reason="NO_SUCH_ACTION")
    rules, name = ACTIONS[action], NAMES[action]
    if caller.role < rules.least_role:
        raise NotAllowedError(
            f"{name} needs the {rules.least_role} role, and this token's is {caller.role}", reason="ROLE_TOO_LOW"
        )
    if others := {field.name for field, _ in given.ListFields()} - {"timeout", "confirmation", *rules.takes}:
        raise InvalidInputError(f"{name} takes no {min(others)}", reason="BAD_SETTING")
    if rules.risk == pb.RISK_DANGEROUS and not given.dry_run and given.confirmation != name:
        raise PreconditionError(f'{name} is dangerous, so its confirmation must be "{name}"', reason="NOT_CONFIRMED")
    options = OperationOptions()
    options.CopyFrom(given)
    options.ClearField("confirmation")
    if not options.HasField("timeout"):
        options.timeout.FromTimedelta(rules.timeout)
    if rules.older_than is not None and not options.HasField("older_than"):
        options.older_than.FromTimedelta(rules.older_than)
    if not 0 < options.timeout.ToNanoseconds() / 1e9 <= LONGEST.total_seconds():
        raise InvalidInputError("the time-out must be more than 0, and at most 24 hours", reason="BAD_SETTING")
    if not 0 <= options.older_than.ToNanoseconds() / 1e9 <= _OLDEST.total_seconds():
        raise InvalidInputError(f"older_than must be from 0 to {_OLDEST.days:,} days", reason="BAD_SETTING")
    return options


def require_none_at_work(campaigns: Iterable[Campaign]) -> None:
    if ids := [campaign.campaign_id for campaign in campaigns if campaign.state in AT_WORK]:
        raise PreconditionError(
            f"{names.counted(len(ids), 'campaign')} must be paused first: {', '.join(ids[:_IDS_SHOWN])}",
            reason="CAMPAIGNS_AT_WORK",
        )
