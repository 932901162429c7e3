"""What services and clients agree on about an evaluation's periods and the gate."""

from hardbank.v1.analysis_pb2 import GATE_CAUSE_LOW_AVAILABILITY, PeriodGate
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.metrics_pb2 import Bucket
from hardbank.v1.question_pb2 import Bank

MIN_AVAILABILITY = 0.9


def min_availability(campaign: Campaign) -> float:
    spec = campaign.evaluate
    return spec.min_availability if spec.HasField("min_availability") else MIN_AVAILABILITY


def answered_enough(overall: Bucket, least: float) -> bool:
    return overall.answered > 0 and overall.availability >= least


def is_outage(gate: PeriodGate) -> bool:
    return any(failure.cause == GATE_CAUSE_LOW_AVAILABILITY for failure in gate.failures)


def is_good(gate: PeriodGate) -> bool:
    """Whether the period passed or was accepted, and so can be a baseline."""
    return gate.passed or gate.HasField("accept_time")


def versioned_name(bank: Bank) -> str:
    return f"{bank.name}@{bank.version}" if bank.version else bank.name
