"""Ed25519 signatures on a seal. What is signed is the chain's hash just before the seal, and so the whole run."""

from pathlib import Path
from typing import TYPE_CHECKING

from wardn.base.errors import WardnError
from wardn.base.files import read_text
from wardn.core.records import Seal

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey


def load_private_key(path: Path) -> "Ed25519PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    text = read_text(path, "signing key").encode()
    try:
        key = (formats.load_ssh_private_key if b"OPENSSH" in text else formats.load_pem_private_key)(text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise WardnError(f"signing key {path} is not an unencrypted Ed25519 private key in PEM or OpenSSH form")
    return key


def load_public_key(path: Path) -> "Ed25519PublicKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    text = read_text(path, "public key").encode()
    try:
        key = (formats.load_ssh_public_key if text.startswith(b"ssh-") else formats.load_pem_public_key)(text)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise WardnError(f"public key {path} is not an Ed25519 public key in PEM or OpenSSH form")
    return key


def signed(seal: Seal, head: bytes, key: "Ed25519PrivateKey") -> Seal:
    public_key, signature = key.public_key().public_bytes_raw(), key.sign(_message(seal, head))
    return Seal(seal.attempts, public_key.hex(), signature.hex(), seal.part)


def is_signed_by(seal: Seal, head: bytes, key: "Ed25519PublicKey") -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        key.verify(bytes.fromhex(seal.signature), _message(seal, head))
    except (InvalidSignature, ValueError):
        return False
    return True


def _message(seal: Seal, head: bytes) -> bytes:
    return b"wardn-ledger/2 seal %d %b" % (seal.attempts, head) + (b" part %d" % seal.part if seal.part else b"")
