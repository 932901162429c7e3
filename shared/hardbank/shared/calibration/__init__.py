"""What many models' answers show about a bank, and which of its questions to keep."""
