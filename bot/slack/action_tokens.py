"""Encrypts the `action_token` of a message, with which the bot can search as the message's author."""

from agents.api import Cipher
from bot.slack.types import Json

ENCRYPTED_TOKEN_FIELD = "encrypted_action_token"


class ActionTokenCipher:
    """The key is derived from the bot token, which every search needs anyway."""

    def __init__(self, bot_token: str) -> None:
        self._cipher = Cipher([bot_token], "action_token")

    def encrypt_event_token(self, event: Json) -> Json:
        """Return a copy of `event` that is safe to store."""
        event = dict(event)
        nested_token = (event.pop("assistant_thread", None) or {}).get("action_token")
        if token := event.pop("action_token", None) or nested_token:
            event[ENCRYPTED_TOKEN_FIELD] = self._cipher.encrypt_text(token)
        return event

    def decrypt_token(self, encrypted_token: str) -> str | None:
        """Return None if the bot token has changed since the encryption."""
        return self._cipher.decrypt_text(encrypted_token)
