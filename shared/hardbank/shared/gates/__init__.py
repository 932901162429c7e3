"""The gates that a question goes through. They do no I/O: AgentGate supplies the models. See docs/extending.md."""
