"""What WARDN_DATABASE_KEY does: it encrypts secrets, and hides the digests that would let someone guess at one."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wardn.base.errors import WardnError

VARIABLE = "WARDN_DATABASE_KEY"
MIN_CHARS = 32
_NONCE_BYTES = 12


class Key:
    """Without the variable it is false and seals nothing, and its digests are equal only within this process."""

    def __init__(self, text: str | None = None) -> None:
        self.text = os.environ.get(VARIABLE, "").strip() if text is None else text
        if self.text and len(self.text) < MIN_CHARS:
            raise WardnError(f"{VARIABLE} must have at least {MIN_CHARS} characters; try `openssl rand -hex 32`")
        self._root = os.fsencode(self.text) or os.urandom(32)
        self._cipher = AESGCM(self._derive(b"seal"))
        self._digest_key = self._derive(b"digest")
        self.check = self._derive(b"check").hex()[:16] if self.text else ""

    def __bool__(self) -> bool:
        return bool(self.text)

    def seal(self, plain: bytes, place: str) -> bytes:
        """`place` names where it is stored, so that it opens nowhere else."""
        assert self
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode())
        except (InvalidTag, ValueError):
            problem = "is not the key that it was encrypted with" if self else "is not set"
            raise WardnError(f"{place} is encrypted, and {VARIABLE} {problem}") from None

    def hide(self, digest: bytes) -> bytes:
        return hmac.digest(self._digest_key, digest, "sha256")

    def _derive(self, purpose: bytes) -> bytes:
        return hmac.digest(self._root, purpose, "sha256")
