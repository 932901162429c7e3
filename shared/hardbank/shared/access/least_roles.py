"""The least role that may call each RPC. An RPC that is missing here is refused to everyone.

Viewers read, reviewers decide, and operators start and steer work. Whatever writes the record or calls a model
directly is for the services.
"""

from hardbank.shared.access.callers import Role

_BY_SERVICE = {
    "AccessService": {
        "GetCaller": Role.VIEWER,
        "VerifyToken": Role.SERVICE,
        "CreateToken": Role.ADMIN,
        "ListTokens": Role.ADMIN,
        "RevokeToken": Role.ADMIN,
    },
    "AgentGateService": {
        "DescribeSolver": Role.SERVICE,
        "JudgeShard": Role.SERVICE,
        "ForecastShard": Role.SERVICE,
    },
    "ComparisonService": {
        "GetMetrics": Role.VIEWER,
        "GetAnalysis": Role.VIEWER,
        "GetComparison": Role.VIEWER,
        "ListPeriods": Role.VIEWER,
        "GenerateAnalysis": Role.OPERATOR,
        "ResetAnalysis": Role.OPERATOR,
        "GenerateComparison": Role.OPERATOR,
        "PinBaseline": Role.OPERATOR,
        "UnpinBaseline": Role.OPERATOR,
        "DescribeAnalyst": Role.SERVICE,
        "ForgetCampaign": Role.SERVICE,
    },
    "MaintenanceService": {
        "DumpStore": Role.SERVICE,
        "LoadStore": Role.SERVICE,
        "Maintain": Role.SERVICE,
        "Examine": Role.SERVICE,
    },
    "MaterialsService": {
        "ListMaterials": Role.AGENT,
        "GetMaterial": Role.AGENT,
        "ListNodes": Role.AGENT,
        "Search": Role.AGENT,
        "GetFrames": Role.AGENT,
        "ReadMedia": Role.AGENT,
        "FindMedia": Role.OPERATOR,
        "UploadMedia": Role.OPERATOR,
        "UploadMaterials": Role.OPERATOR,
        "EmbedTexts": Role.SERVICE,
        "DescribeCaptioner": Role.SERVICE,
        "WriteCaption": Role.SERVICE,
        "JoinCaptions": Role.SERVICE,
    },
    "MirrorGenService": {
        "DescribeWriter": Role.SERVICE,
        "WriteMirror": Role.SERVICE,
        "WriteQuestions": Role.SERVICE,
        "FindKey": Role.SERVICE,
    },
    "OpsService": {
        "ListActions": Role.OPERATOR,
        "StartOperation": Role.OPERATOR,  # A dangerous action needs an admin.
        "GetOperation": Role.OPERATOR,
        "ListOperations": Role.OPERATOR,
        "Diagnose": Role.OPERATOR,
        "CreateBackup": Role.ADMIN,
        "RestoreBackup": Role.ADMIN,
    },
    "OrchestratorService": {
        "GetCampaign": Role.VIEWER,
        "ListCampaigns": Role.VIEWER,
        "WatchCampaign": Role.VIEWER,
        "GetReport": Role.VIEWER,
        "ReadDocument": Role.VIEWER,  # It may hold only what a viewer's other RPCs give.
        "ListSchedules": Role.VIEWER,
        "ListTargets": Role.VIEWER,
        "ListProfiles": Role.OPERATOR,
        "CreateCampaign": Role.OPERATOR,
        "EstimateCampaign": Role.OPERATOR,
        "CheckBank": Role.OPERATOR,  # It takes as much data as UploadBank does.
        "PauseCampaign": Role.OPERATOR,
        "ResumeCampaign": Role.OPERATOR,
        "CancelCampaign": Role.OPERATOR,
        "AcknowledgeCampaign": Role.OPERATOR,
        "WakeCampaign": Role.SERVICE,
        "DeleteCampaign": Role.OPERATOR,
        "CreateSchedule": Role.OPERATOR,
        "DeleteSchedule": Role.OPERATOR,
    },
    "ReviewService": {
        "GetReview": Role.VIEWER,
        "ListReviews": Role.VIEWER,
        "CountReviews": Role.VIEWER,
        "CreateReview": Role.REVIEWER,
        "BatchCreateReviews": Role.REVIEWER,
        "ClaimReview": Role.REVIEWER,
        "ReleaseReview": Role.REVIEWER,
        "CompleteReview": Role.REVIEWER,
        "FindStandingDecisions": Role.SERVICE,
        "WithdrawReviews": Role.SERVICE,
        "SweepReviews": Role.SERVICE,
    },
    "VerdictStoreService": {
        "GetBank": Role.VIEWER,
        "ListBanks": Role.VIEWER,
        "ListQuestions": Role.VIEWER,
        "ListBankChanges": Role.VIEWER,
        "GetEntry": Role.VIEWER,
        "ListEntries": Role.VIEWER,
        "GetTally": Role.VIEWER,
        "GetProfileSpend": Role.VIEWER,
        "LeaseSlots": Role.SERVICE,
        "GetSpend": Role.VIEWER,
        "ListAttempts": Role.VIEWER,
        "ListDecisions": Role.VIEWER,
        "ListTrials": Role.VIEWER,
        "UploadBank": Role.OPERATOR,
        "UploadPredictions": Role.OPERATOR,
        "PublishBank": Role.SERVICE,
        "BatchGetPredictions": Role.SERVICE,
        "AddEntries": Role.SERVICE,
        "ReviseEntries": Role.SERVICE,
        "Record": Role.SERVICE,
        "FindCalls": Role.SERVICE,
        "PurgeCampaign": Role.SERVICE,
    },
    "WebhookService": {
        "PublishEvent": Role.SERVICE,
        "CreateWebhook": Role.ADMIN,
        "ListWebhooks": Role.ADMIN,
        "DeleteWebhook": Role.ADMIN,
        "ListDeliveries": Role.ADMIN,
    },
}

LEAST_ROLES = {
    f"hardbank.v1.{service}/{method}": role
    for service, methods in _BY_SERVICE.items()
    for method, role in methods.items()
}
