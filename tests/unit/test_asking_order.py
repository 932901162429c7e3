"""The order in which a campaign's questions go to a provider's model."""

from types import SimpleNamespace

from hardbank.services.orchestrator.campaign import sources
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import ListEntriesResponse


async def test_plain_questions_go_before_the_rest_are_read_and_a_passages_go_together():
    pages = [["", ""], ["", "one", "two"], [""], ["one"]]
    read = []

    async def list_entries(_):
        at = len(read)
        read.append(at)
        entries = [Entry(question={"question_id": f"{at}.{n}", "passage": text}) for n, text in enumerate(pages[at])]
        return ListEntriesResponse(entries=entries, next_page_token="more" if len(read) < len(pages) else "")

    peers = SimpleNamespace(verdict_store=SimpleNamespace(ListEntries=list_entries))
    campaign = Campaign(harden={}, solver={"metered": True, "needs_materials": True})
    shards = [
        (len(read), [entry.question.question_id for entry in shard])
        async for shard in sources.to_ask(peers, campaign, VERDICT_KIND_UNDECIDED)
    ]
    assert shards == [(1, ["0.0", "0.1"]), (4, ["1.0", "1.1", "3.0", "1.2", "2.0"])]
