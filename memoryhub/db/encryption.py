"""Authenticated encryption under the installation's secret key."""

import base64
from functools import lru_cache

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac


def encrypt(text: str, *, purpose: str) -> str:
    return cipher(purpose).encrypt(text.encode()).decode()


def decrypt(encrypted: str, *, purpose: str) -> str | None:
    """The text, or None if it was altered, or encrypted for another purpose or under another key."""
    try:
        return cipher(purpose).decrypt(encrypted.encode()).decode()
    except InvalidToken:
        return None


def cipher(purpose: str) -> Fernet:
    return _cipher(purpose, settings.SECRET_KEY)


@lru_cache(maxsize=1024)
def _cipher(purpose: str, secret: str) -> Fernet:
    key = salted_hmac("memoryhub.sealing", purpose, secret, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))
