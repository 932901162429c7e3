"""The ids of a campaign's workflows: CAMPAIGN/RUN for a run, and CAMPAIGN/RUN/SHARD for each of its shards."""

import uuid

CAMPAIGN = "campaign"
SHARD = "shard"
RESTARTED = [CAMPAIGN, SHARD]  # After a crash these go on as a new run.


def of_run(campaign_id: str, run: int) -> str:
    return f"{campaign_id}/{run}"


def new_for_shard(campaign_id: str, run: int) -> str:
    return f"{of_run(campaign_id, run)}/{uuid.uuid4().hex}"


def run_in(workflow_id: str) -> int:
    return int(workflow_id.split("/")[1])
