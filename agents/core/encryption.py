"""Authenticated encryption of the credentials that the database stores."""

import base64
import hmac
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet


class Cipher:
    """Encrypts with the first of `secrets`, and decrypts with any. Each `purpose` derives its own keys."""

    def __init__(self, secrets: Sequence[str], purpose: str) -> None:
        keys = [hmac.digest(secret.encode(), purpose.encode(), "sha256") for secret in secrets]
        self._fernet = MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])

    def encrypt_text(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def decrypt_text(self, ciphertext: str) -> str | None:
        """Return None if none of the secrets encrypted `ciphertext`."""
        try:
            return self._fernet.decrypt(ciphertext).decode()
        except InvalidToken:
            return None
