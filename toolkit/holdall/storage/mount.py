"""A folder that is offered to the agent, and on what terms."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from holdall.storage.backend import Backend
from holdall.storage.connect import Location, connect
from holdall.storage.credentials import bare


@dataclass(frozen=True, repr=False)
class Mount:
    """A folder for `Workspace(mounts=...)`.

    Args:
        location: A path, an fsspec URL or an fsspec filesystem.
        writable: Let the agent write there.
        storage_options: Passed on to fsspec.
        hide: Patterns of names or paths that cannot be listed, read or written, at any depth and in any letter case.
    """

    SECRETS: ClassVar[tuple[str, ...]] = (
        *(".env*", "*.env", ".git", ".git-credentials", ".netrc", ".npmrc", ".pypirc", ".pgpass", "credentials.json"),
        *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".config/gcloud", "*.tfstate*"),
        *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore"),
        *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "holdall.toml"),
    )

    location: Location
    writable: bool = False
    storage_options: Mapping[str, Any] | None = None
    hide: Sequence[str] = SECRETS

    def __post_init__(self) -> None:
        object.__setattr__(self, "hide", (self.hide,) if isinstance(self.hide, str) else tuple(self.hide))

    def __repr__(self) -> str:
        return f"Mount({bare(str(self.location))!r}, writable={self.writable})"

    @cached_property
    def backend(self) -> Backend:
        return connect(self.location, self.storage_options)

    def hides(self, path: str, *, follow: bool = True) -> bool:
        """Whether a path in this mount is hidden, or with `follow` leads to one that is."""
        if not self.hide or not path:
            return False
        if self._hidden.search(f"/{path.casefold()}"):
            return True
        return follow and self.hides(self.backend.resolve(path), follow=False)

    @cached_property
    def _hidden(self) -> re.Pattern[str]:
        # Less its anchor, so that a pattern also hides what lies under a match.
        bodies = (fnmatch.translate(p.casefold().removeprefix("./").strip("/"))[:-2] for p in self.hide)
        return re.compile(f"(?:^|/)(?:{'|'.join(bodies)})(?:/|$)")
