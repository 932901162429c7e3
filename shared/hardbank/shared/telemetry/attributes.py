"""Every attribute name that we put on a span."""

CAMPAIGN_ID = "hardbank.campaign.id"
QUESTION_ID = "hardbank.question.id"
ROUND = "hardbank.round"
KIND = "hardbank.decision.kind"
STATUS = "hardbank.decision.status"
VERDICT = "hardbank.verdict"

# These hold question text, so they leave the process only on request.
SUMMARY = "hardbank.decision.summary"
INPUT = "hardbank.decision.input"
OUTPUT = "hardbank.decision.output"

SERVICE_NAME = "service.name"
SERVICE_NAMESPACE = "service.namespace"
RPC_SYSTEM = "rpc.system.name"
RPC_METHOD = "rpc.method"
RPC_STATUS = "rpc.status_code"
