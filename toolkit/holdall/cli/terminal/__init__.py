"""`holdall chat`, and its interactive screen."""

COMMANDS = {"chat": "Talk with an agent."}
