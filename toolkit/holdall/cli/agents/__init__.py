"""Commands that run an agent."""

COMMANDS = {
    "run": "Run an agent on one prompt.",
    "plan": "Check, run and resume plans of phases and steps.",
}
