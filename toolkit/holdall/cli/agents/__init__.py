"""Commands that run an agent."""

COMMANDS = {
    "chat": "Talk with an agent.",
    "run": "Run an agent on one prompt.",
    "plan": "Check, run and resume plans of phases and steps.",
}
