adversarial_filter:
  filter_task_types: [Action Recognition]
  adversarial_max_rounds: 3
