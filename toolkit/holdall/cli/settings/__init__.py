"""holdall.toml, and the trust that it needs."""

COMMANDS = {
    "trust": "Allow what this folder's holdall.toml asks for.",
}
