adversarial_filter:
  filter_task_types: [Action Recognition, Dialogue]
  adversarial_max_rounds: 8
