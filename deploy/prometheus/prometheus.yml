global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hardbank
    dns_sd_configs:
      - names: [orchestrator, agent-gate, mirror-gen, verdict-store, materials, comparison, review]
        type: A
        port: 9470
        refresh_interval: 15s
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
