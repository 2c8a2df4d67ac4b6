"""The interactive screen of `holdall chat`."""
