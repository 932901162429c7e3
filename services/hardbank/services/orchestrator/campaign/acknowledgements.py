"""Records that a caller has a completed campaign's result. Until then, the same request returns that campaign."""

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.store import Campaigns


class Acknowledgements:
    """Stores acknowledgements: a server at once, and a command's own services (`hold`) only as they stop.

    Stopping takes a while, and a command that is killed meanwhile has not told its caller that it finished. Run again,
    it must find its campaign rather than pay for a new one.
    """

    def __init__(self, campaigns: Campaigns, *, hold: bool) -> None:
        self._campaigns = campaigns
        self._hold = hold
        self._held: set[str] = set()

    async def add(self, campaign_id: str) -> None:
        self._held.add(campaign_id)
        if not self._hold:
            await self.store()

    async def store(self) -> None:
        held, self._held = self._held, set()

        def release(db: sa.Connection) -> None:
            for campaign_id in held:
                store.set_awaits_acknowledgement(db, campaign_id, False)

        if held:
            await self._campaigns.write(release)
