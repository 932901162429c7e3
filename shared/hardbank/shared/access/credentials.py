"""The secrets that callers send: people's tokens, and the key that the services share."""

import hashlib
import os
import re
import secrets
from pathlib import Path

from filelock import FileLock

from hardbank.shared.errors import InvalidInputError

AUTHORIZATION = "authorization"
# With the service key, names the caller of a forwarded call.
ON_BEHALF_OF = "hardbank-caller-bin"
SERVICE_KEY_VARIABLE = "HARDBANK_SERVICE_KEY"
TOKEN_PREFIX = "hb_"
TOKEN_DATABASE = "access"

_SENDABLE = re.compile(r"[!-~]{1,512}")
_MIN_KEY_LENGTH = 32


def new_secret(prefix: str = "") -> str:
    return prefix + secrets.token_urlsafe(32)


def hash_of(secret: str) -> str:
    """A secret's SHA-256. It is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest() if secret else ""


def sendable(secret: str, what: str) -> str:
    """Checks that a secret fits in metadata. gRPC would refuse it with an error that quotes it."""
    if not _SENDABLE.fullmatch(secret := secret.strip()):
        raise InvalidInputError(f"{what} must be one word of up to 512 ASCII characters", reason="BAD_TOKEN")
    return secret


def may_have_tokens(home: Path) -> bool:
    """Whether the tokens' database, made with the first token, exists. One that cannot be looked at counts."""
    try:
        (home / f"{TOKEN_DATABASE}.db").stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def given_service_key() -> str | None:
    if not (key := os.environ.get(SERVICE_KEY_VARIABLE)):
        return None
    if len(key := sendable(key, SERVICE_KEY_VARIABLE)) < _MIN_KEY_LENGTH:
        raise InvalidInputError(
            f"{SERVICE_KEY_VARIABLE} must have at least {_MIN_KEY_LENGTH} characters. "
            "Make one with: openssl rand -hex 32",
            reason="BAD_CONFIG",
        )
    return key


def service_key_of(home: Path) -> str:
    """The key of the processes that share a home. The first to ask makes it, readable by this user alone."""
    path = home / "run" / "service.key"
    try:
        with FileLock(path.with_suffix(".lock")):
            path.touch(0o600)
            if not (key := path.read_text(errors="replace")):
                path.write_text(key := new_secret())
            return sendable(key, str(path))
    except OSError as error:
        raise InvalidInputError(f"cannot use {path}: {error.strerror}") from error
