"""The least role that may call each RPC. An RPC that is missing here is refused to everyone.

Viewers read, reviewers decide, and operators start and steer work. Whatever writes the record or calls a model
directly is for the services.
"""

from hardbank.shared.access.callers import Role

_BY_SERVICE = {
    "AccessService": {
        Role.VIEWER: ["GetCaller"],
        Role.SERVICE: ["VerifyToken"],
        Role.ADMIN: ["CreateToken", "ListTokens", "RevokeToken"],
    },
    "AgentGateService": {
        Role.SERVICE: ["DescribeSolver", "JudgeShard", "ForecastShard", "CheckBatchSupport", "CollectBatches"]
    },
    "ComparisonService": {
        Role.VIEWER: ["GetMetrics", "ListAnswers", "GetAnalysis", "GetComparison", "GetGate", "ListPeriods"],
        Role.OPERATOR: [
            "GenerateAnalysis",
            "ResetAnalysis",
            "GenerateComparison",
            "AcceptPeriod",
            "PinBaseline",
            "UnpinBaseline",
        ],
        Role.SERVICE: ["DescribeAnalyst", "ForgetCampaign"],
    },
    "MaintenanceService": {Role.SERVICE: ["DumpStore", "LoadStore", "Maintain", "Examine"]},
    "MaterialsService": {
        Role.AGENT: ["ListMaterials", "GetMaterial", "ListNodes", "Search", "GetFrames", "ReadMedia"],
        Role.VIEWER: ["GetClip"],
        Role.OPERATOR: ["FindMedia", "UploadMedia", "UploadMaterials"],
        Role.SERVICE: [
            "EmbedTexts",
            "ExportVideo",
            "DescribeCaptioner",
            "WriteCaption",
            "SubmitCaptions",
            "JoinCaptions",
            "DescribeTranscriber",
            "DescribeSound",
            "TranscribePart",
        ],
    },
    "MirrorGenService": {
        Role.SERVICE: ["DescribeWriter", "WriteMirror", "WriteQuestions", "RepairQuestion", "FindKey"]
    },
    "OpsService": {  # StartOperation itself requires an admin for a dangerous action.
        Role.OPERATOR: ["ListActions", "StartOperation", "GetOperation", "ListOperations", "Diagnose"],
        Role.ADMIN: ["CreateBackup", "RestoreBackup"],
    },
    "OrchestratorService": {
        Role.VIEWER: [
            "GetCampaign",
            "ListCampaigns",
            "WatchCampaign",
            "GetReport",
            "ReadDocument",  # It may hold only what a viewer's other RPCs give.
            "ListSchedules",
            "ListTargets",
        ],
        Role.OPERATOR: [
            "ListProfiles",
            "CreateCampaign",
            "EstimateCampaign",
            "CheckBank",  # It takes as much data as UploadBank does.
            "PauseCampaign",
            "ResumeCampaign",
            "CancelCampaign",
            "AcknowledgeCampaign",
            "DeleteCampaign",
            "PublishCorrections",
            "CreateSchedule",
            "DeleteSchedule",
        ],
        Role.SERVICE: ["WakeCampaign"],
    },
    "ReviewService": {
        Role.VIEWER: ["GetReview", "ListReviews", "CountReviews"],
        Role.REVIEWER: ["CreateReview", "BatchCreateReviews", "ClaimReview", "ReleaseReview", "CompleteReview"],
        Role.SERVICE: ["FindStandingDecisions", "ReorderReviews", "ReleaseClaims", "WithdrawReviews", "SweepReviews"],
    },
    "VerdictStoreService": {
        Role.VIEWER: [
            "GetBank",
            "ListBanks",
            "ListQuestions",
            "ListBankChanges",
            "GetImage",
            "GetEntry",
            "ListEntries",
            "GetTally",
            "GetProfileSpend",
            "GetSpend",
            "ListAttempts",
            "ListBatches",
            "ListDecisions",
            "ListTrials",
            "GetCalibration",
            "ListCalibrationItems",
        ],
        Role.OPERATOR: ["UploadBank", "FindImages", "UploadImages", "UploadPredictions"],
        Role.SERVICE: [
            "LeaseSlots",
            "CreateBatch",
            "UpdateBatch",
            "ListBatchLines",
            "ForgetBatchFailures",
            "PublishBank",
            "KeepBank",
            "CorrectBank",
            "BatchGetPredictions",
            "UploadCalibration",
            "AddEntries",
            "ReviseEntries",
            "Record",
            "FindCalls",
            "PurgeCampaign",
        ],
    },
    "WebhookService": {
        Role.SERVICE: ["PublishEvent"],
        Role.ADMIN: ["CreateWebhook", "ListWebhooks", "DeleteWebhook", "ListDeliveries"],
    },
}

LEAST_ROLES = {
    f"hardbank.v1.{service}/{method}": role
    for service, by_role in _BY_SERVICE.items()
    for role, methods in by_role.items()
    for method in methods
}
