"""Commands that show what a model saw, and what it cost."""

COMMANDS = {
    "replay": "Measure what Holdall would do with a recorded conversation.",
    "inspect": "Show what the model saw at each step, and why.",
    "eval": "Measure success and cost against the length of a task.",
}
