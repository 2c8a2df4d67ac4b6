"""Commands that show what a model saw, and what it cost."""

COMMANDS = {
    "replay": "Put a recorded conversation through the engine, with no model.",
    "inspect": "Show what the model saw at each step, and why.",
    "eval": "Measure success and cost against the length of a task.",
}
