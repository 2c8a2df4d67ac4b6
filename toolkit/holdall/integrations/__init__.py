"""Holdall for agents built on something else. Each module imports its own framework, and this one imports none."""
