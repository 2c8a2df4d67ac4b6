"""Paths, mounts and safe writes. The only user of fsspec and watchdog."""

from holdall.storage.backend import Backend
from holdall.storage.connect import Location, connect
from holdall.storage.files import Excluded, Files
from holdall.storage.mount import Mount
from holdall.storage.types import ANY, Info, Snapshot

__all__ = ["ANY", "Backend", "Excluded", "Files", "Info", "Location", "Mount", "Snapshot", "connect"]
