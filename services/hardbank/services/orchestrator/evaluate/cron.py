"""When a schedule is next due."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError


def next_tick(cron: str, time_zone: str, after: datetime) -> datetime:
    from croniter import croniter

    try:
        zone = ZoneInfo(time_zone)
    except (KeyError, ValueError, OSError):
        raise InvalidInputError(
            f'there is no time zone "{time_zone}". Use a name such as Europe/Paris', reason="BAD_SCHEDULE"
        ) from None
    if len(cron) > limits.MAX_ID_LENGTH:
        raise InvalidInputError(f"cron is longer than {limits.MAX_ID_LENGTH} characters", reason="BAD_SCHEDULE")
    try:
        tick: datetime = croniter(cron, after.astimezone(zone), second_at_beginning=True).get_next(datetime)
    except ValueError as error:
        raise InvalidInputError(
            f'"{cron}" is no cron expression that comes due ({str(error).rstrip(".")}). Mondays at 6 is "0 6 * * 1"',
            reason="BAD_SCHEDULE",
        ) from None
    return tick
