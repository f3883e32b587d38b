"""Listed resources whose URI holds a secret, as `postgres://app:PASSWORD@db/table` does."""

import itertools
from collections.abc import Callable

from wardn.guards.placeholders import OPENING


class MaskedUris:
    """A client sees and uses the masked URI. Only one that was listed leads back, so it can unmask nothing else."""

    def __init__(self, mask: Callable[[str, int], str]) -> None:
        self._mask = mask
        self._true: dict[str, str] = {}

    def shown(self, uri: str) -> str:
        for seq in itertools.count():  # URIs that differ only in their secret need different placeholders
            masked = self._mask(uri, seq)
            if masked == uri or self._true.setdefault(masked, uri) == uri:
                break
        return masked

    def true(self, uri: str) -> str:
        """The URI for the server, given a listed one or a listed template that was filled in."""
        if OPENING not in uri or uri in self._true:
            return self._true.get(uri, uri)
        for shown, true in self._true.items():
            if "{" in shown and uri.startswith(start := shown.partition("{")[0]):
                return true.partition("{")[0] + uri.removeprefix(start)
        return uri
