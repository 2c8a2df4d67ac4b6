"""Conversations as providers spell them, to and from `Message`."""
