"""Masking output that comes in pieces, where a secret may begin in one and end in the next."""

import re

from wardn.guards.placeholders import PATTERN
from wardn.guards.screen import Masking


def mask_piece(masking: Masking, earlier: str, piece: str) -> str:
    """The masked form of `piece`, which follows `earlier`. A secret that spans both is a placeholder here too."""
    masked: str = masking.mask(earlier + piece)
    start = len(earlier)  # of the piece, in the masked text
    for match in re.finditer(PATTERN, masked):
        if match.start() >= start:
            break
        if (secret := masking.found.get(match[0])) is not None:
            if match.start() + len(secret) > start:
                return masked[match.start() :]
            start += len(match[0]) - len(secret)
    return masked[start:]
