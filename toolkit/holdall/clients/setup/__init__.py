"""Changing a coding agent's own settings, and changing them back."""
