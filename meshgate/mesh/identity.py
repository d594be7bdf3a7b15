"""A node's identity: an Ed25519 key, made at first start. Its public half, in base64url, names the node."""

import base64
import hmac
import os
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from meshgate.config.state import write_private


class Identity:
    def __init__(self, seed: bytes) -> None:
        key = Ed25519PrivateKey.from_private_bytes(seed)
        self.id = b64(key.public_key().public_bytes_raw())
        self.salt = hmac.digest(seed, b"fingerprints", "sha256")
        self.sign = key.sign

    @classmethod
    def load(cls, state: Path) -> "Identity":
        file = state / "identity.key"
        if not file.exists():
            draft = state / f"identity.{os.getpid()}"
            write_private(draft, os.urandom(32).hex().encode())
            try:
                file.hardlink_to(draft)  # unlike a rename, it cannot replace the key of a process that came first
            except FileExistsError:
                pass
            finally:
                draft.unlink()
        try:
            return cls(bytes.fromhex(file.read_text()))
        except ValueError:
            raise OSError(f"{file} is damaged; restore it from a backup, or delete it to become a new node") from None


def is_signed_by(identity: str, signature: bytes, message: bytes) -> bool:
    try:
        public = base64.urlsafe_b64decode(identity + "=")
        Ed25519PublicKey.from_public_bytes(public).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    # Base64 allows several spellings of one key, and a second spelling would pass for another origin.
    return b64(public) == identity


def b64(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()
