groups:
  - name: hardbank
    rules:
      - record: service:hardbank_replicas:count
        expr: count by (service) (up{job="hardbank"} == 1)

      # A stopped container leaves DNS, and so has no `up` of 0.
      - alert: HardbankServiceDown
        expr: >-
          absent(service:hardbank_replicas:count{service="orchestrator"})
          or absent(service:hardbank_replicas:count{service="agent-gate"})
          or absent(service:hardbank_replicas:count{service="mirror-gen"})
          or absent(service:hardbank_replicas:count{service="verdict-store"})
          or absent(service:hardbank_replicas:count{service="materials"})
          or absent(service:hardbank_replicas:count{service="comparison"})
          or absent(service:hardbank_replicas:count{service="review"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica of {{ $labels.service }} answers."}

      - alert: HardbankOneReplicaLeft
        expr: service:hardbank_replicas:count == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Only one replica of {{ $labels.service }} answers."}

      - alert: HardbankDatabaseUnreachable
        expr: sum(increase(hardbank_gauge_failures_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The database does not answer. Run: hardbank doctor"}

      - alert: HardbankCampaignFailed
        expr: max(hardbank_campaigns{state="failed"}) > 0
        labels: {severity: warning}
        annotations: {summary: "Failed campaigns: {{ $value }}. Resume or cancel them."}

      - alert: HardbankWorkStalled
        expr: >-
          max(hardbank_questions_queued{stage=~"gates|ask"}) > 0
          unless sum(increase(hardbank_attempts_total[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} questions wait, and no attempt has ended for half an hour."}

      - alert: HardbankSolverErrors
        expr: sum(rate(hardbank_attempts_total{outcome="error"}[10m])) / sum(rate(hardbank_attempts_total[10m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of attempts end in an error."}

      - alert: HardbankModelErrors
        expr: >-
          sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count{error_type!=""}[10m]))
          / sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count[10m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.gen_ai_request_model }} fail."}

      - alert: HardbankResourcesExhausted
        expr: sum by (service) (increase(hardbank_rpc_failures_total{code="RESOURCE_EXHAUSTED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.service }} keeps refusing calls. Its log says which limit was reached."}

      - alert: HardbankReviewsOverdue
        expr: max by (urgency) (hardbank_reviews_overdue) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Overdue reviews of {{ $labels.urgency }} urgency: {{ $value }}."}

      - alert: HardbankWebhooksBehind
        expr: max(hardbank_webhook_deliveries_pending) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Webhook deliveries have been waiting for an hour."}
