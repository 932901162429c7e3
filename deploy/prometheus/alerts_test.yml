# promtool test rules alerts_test.yml. Each value stands for one minute.
rule_files: [alerts.yml]

tests:
  - name: Comparison never starts, Review loses both replicas, and Materials one
    interval: 1m
    input_series:
      - {series: 'up{job="hardbank", service="orchestrator", instance="a"}', values: 1x25}
      - {series: 'up{job="hardbank", service="orchestrator", instance="b"}', values: 1x25}
      - {series: 'up{job="hardbank", service="agent-gate", instance="a"}', values: 1x25}
      - {series: 'up{job="hardbank", service="agent-gate", instance="b"}', values: 1x25}
      - {series: 'up{job="hardbank", service="mirror-gen", instance="a"}', values: 1x25}
      - {series: 'up{job="hardbank", service="mirror-gen", instance="b"}', values: 1x25}
      - {series: 'up{job="hardbank", service="verdict-store", instance="a"}', values: 1x25}
      - {series: 'up{job="hardbank", service="verdict-store", instance="b"}', values: 1x25}
      - {series: 'up{job="hardbank", service="materials", instance="a"}', values: 1x25}
      - {series: 'up{job="hardbank", service="materials", instance="b"}', values: 1x4 stale}
      - {series: 'up{job="hardbank", service="review", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="hardbank", service="review", instance="b"}', values: 1x4 0x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: HardbankServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, service: comparison}
            exp_annotations: {summary: "No replica of comparison answers."}
      - eval_time: 8m
        alertname: HardbankServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, service: comparison}
            exp_annotations: {summary: "No replica of comparison answers."}
          - exp_labels: {severity: critical, service: review}
            exp_annotations: {summary: "No replica of review answers."}
      - {eval_time: 10m, alertname: HardbankOneReplicaLeft, exp_alerts: []}
      - eval_time: 16m
        alertname: HardbankOneReplicaLeft
        exp_alerts:
          - exp_labels: {severity: warning, service: materials}
            exp_annotations: {summary: "Only one replica of materials answers."}

  - name: One missed scrape, and then an outage
    interval: 1m
    input_series:
      - {series: 'hardbank_gauge_failures_total{gauge="hardbank_campaigns"}', values: 0 1x9 1+4x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: HardbankDatabaseUnreachable, exp_alerts: []}
      - eval_time: 15m
        alertname: HardbankDatabaseUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The database does not answer. Run: hardbank doctor"}

  - name: Two replicas report one failed campaign
    interval: 1m
    input_series:
      - {series: 'hardbank_campaigns{state="failed", instance="a"}', values: 0 0 1 1}
      - {series: 'hardbank_campaigns{state="failed", instance="b"}', values: 0 0 1 1}
      - {series: 'hardbank_campaigns{state="completed"}', values: 5x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: HardbankCampaignFailed, exp_alerts: []}
      - eval_time: 3m
        alertname: HardbankCampaignFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Failed campaigns: 1. Resume or cancel them."}

  - name: Attempts stop after 40 minutes
    interval: 1m
    input_series:
      - {series: 'hardbank_questions_queued{stage="gates"}', values: 70x80}
      - {series: 'hardbank_attempts_total{outcome="answered"}', values: 0+1x40 40x40}
    alert_rule_test:
      - {eval_time: 60m, alertname: HardbankWorkStalled, exp_alerts: []}
      - eval_time: 80m
        alertname: HardbankWorkStalled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "70 questions wait, and no attempt has ended for half an hour."}

  - name: No attempt ever ends
    interval: 1m
    input_series:
      - {series: 'hardbank_questions_queued{stage="ask"}', values: 9x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: HardbankWorkStalled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "9 questions wait, and no attempt has ended for half an hour."}

  - name: Errors rise from a tenth to a half
    interval: 1m
    input_series:
      - {series: 'hardbank_attempts_total{outcome="answered"}', values: 0+9x40}
      - {series: 'hardbank_attempts_total{outcome="error"}', values: 0+1x19 20+9x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: HardbankSolverErrors, exp_alerts: []}
      - eval_time: 40m
        alertname: HardbankSolverErrors
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "50% of attempts end in an error."}

  - name: One of two models fails
    interval: 1m
    input_series:
      - {series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="sound"}', values: 0+99x20}
      - {series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="sound", error_type="timeout"}', values: 0+1x20}
      - {series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="shaky"}', values: 0+3x20}
      - {series: 'gen_ai_client_operation_duration_seconds_count{gen_ai_request_model="shaky", error_type="timeout"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: HardbankModelErrors
        exp_alerts:
          - exp_labels: {severity: warning, gen_ai_request_model: shaky}
            exp_annotations: {summary: "25% of calls to shaky fail."}

  - name: A burst of refusals, and lasting ones
    interval: 1m
    input_series:
      - {series: 'hardbank_rpc_failures_total{service="orchestrator", code="RESOURCE_EXHAUSTED"}', values: 0+5x20}
      - {series: 'hardbank_rpc_failures_total{service="materials", code="RESOURCE_EXHAUSTED"}', values: 0x10 50x10}
      - {series: 'hardbank_rpc_failures_total{service="review", code="NOT_FOUND"}', values: 0+5x20}
    alert_rule_test:
      - eval_time: 14m
        alertname: HardbankResourcesExhausted
        exp_alerts:
          - exp_labels: {severity: warning, service: orchestrator}
            exp_annotations: {summary: "orchestrator keeps refusing calls. Its log says which limit was reached."}

  - name: Reviews pass their deadline
    interval: 1m
    input_series:
      - {series: 'hardbank_reviews_overdue{urgency="high"}', values: 2x20}
      - {series: 'hardbank_reviews_overdue{urgency="normal"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: HardbankReviewsOverdue, exp_alerts: []}
      - eval_time: 20m
        alertname: HardbankReviewsOverdue
        exp_alerts:
          - exp_labels: {severity: warning, urgency: high}
            exp_annotations: {summary: "Overdue reviews of high urgency: 2."}

  - name: Deliveries clear once, and then never
    interval: 1m
    input_series:
      - {series: 'hardbank_webhook_deliveries_pending', values: 1x30 0 3x70}
    alert_rule_test:
      - {eval_time: 70m, alertname: HardbankWebhooksBehind, exp_alerts: []}
      - eval_time: 100m
        alertname: HardbankWebhooksBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Webhook deliveries have been waiting for an hour."}
