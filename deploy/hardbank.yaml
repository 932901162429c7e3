# The config of every service, under both Compose and Kubernetes. Secrets belong in .env.
hardbank:
  database_url: postgresql://hardbank@postgres:5432/hardbank  # The password comes from PGPASSWORD.
  media_folder: /var/lib/hardbank/media
  metrics_port: 9470
  log_format: json

  # Each name resolves to all of that service's replicas.
  addresses:
    orchestrator: orchestrator:7870
    agent-gate: agent-gate:7870
    mirror-gen: mirror-gen:7870
    verdict-store: verdict-store:7870
    materials: materials:7870
    comparison: comparison:7870
    review: review:7870

  # The models that operators may name. Put each key in .env.
  # profiles:
  #   ours: {spec: "https://agent.example.com/answer", revision: "2.3", api_key_env: AGENT_KEY}
