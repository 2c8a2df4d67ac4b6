"""Paths, mounts and safe writes. The only user of fsspec and watchdog."""

from holdall.storage.backend import ANY, Backend, Info, Snapshot
from holdall.storage.connect import Location, connect
from holdall.storage.files import Files
from holdall.storage.mount import Mount

__all__ = ["ANY", "Backend", "Files", "Info", "Location", "Mount", "Snapshot", "connect"]
