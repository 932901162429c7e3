# Gates only the Action Recognition questions: hardbank run BANK --config examples/action-recognition.yaml
adversarial_filter:
  filter_task_types: [Action Recognition]
  # The rest are the defaults.
  adversarial_max_rounds: 5
  adversarial_agent_max_steps: 40
  difficulty_warn_threshold: 0.85
