"""The tokens' table. It holds the hash of each secret, and never the secret."""

import math
import secrets
import time
from pathlib import Path

import sqlalchemy as sa
from google.protobuf.duration_pb2 import Duration

from hardbank.shared.access.callers import OWNER, Caller, Role
from hardbank.shared.access.credentials import TOKEN_DATABASE
from hardbank.shared.errors import InvalidInputError, NotFoundError, PreconditionError
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.paging import Page
from hardbank.v1.access_pb2 import CreateTokenRequest, Token

metadata = sa.MetaData()
STORE = Store(TOKEN_DATABASE, {TOKEN_DATABASE: Path(__file__).parent / "migrations"}, [metadata], is_local=True)

tokens = STORE.message_table(
    "tokens",
    sa.Column("token_id", sa.String, nullable=False, unique=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("secret_hash", sa.String, nullable=False, unique=True),
    sa.Column("revoked", sa.Boolean, nullable=False),
    sa.Column("request_id", sa.String, unique=True),
)
_columns = tokens.c


def holder(connection: sa.Connection, secret_hash: str) -> tuple[Caller | None, float]:
    """Who holds the secret, and for how many more seconds.

    Revoked and expired tokens count as tokens: the end of the last one must not open the server to everyone.
    """
    if found := valid(connection, _columns.secret_hash == secret_hash):
        return Caller(found[0].name, Role(found[0].role)), _seconds_left(found[0])
    return None if connection.scalar(sa.select(_columns.seq).limit(1)) else OWNER, math.inf


def any_valid(connection: sa.Connection) -> bool:
    return bool(valid(connection))


def create(connection: sa.Connection, request: CreateTokenRequest, secret_hash: str) -> Token:
    if earlier := _where(connection, _columns.request_id == request.request_id):
        token = earlier[0]
        is_same = (token.name, token.role, _lifetime(token)) == (request.name, request.role, request.lifetime)
        if not is_same or token.HasField("revoke_time"):
            raise InvalidInputError(
                f'request_id "{request.request_id}" was already used for another token', reason="REQUEST_ID_REUSED"
            )
        connection.execute(tokens.update().where(_columns.token_id == token.token_id).values(secret_hash=secret_hash))
        return token
    token = Token(token_id=f"t-{secrets.token_hex(6)}", name=request.name, role=request.role)
    token.create_time.GetCurrentTime()
    if request.HasField("lifetime"):
        token.expire_time.FromNanoseconds(token.create_time.ToNanoseconds() + request.lifetime.ToNanoseconds())
    row = {"token_id": token.token_id, "name": token.name, "secret_hash": secret_hash, "revoked": False}
    connection.execute(
        tokens.insert().values(**row, request_id=request.request_id or None, body=token.SerializeToString())
    )
    return token


def revoke(connection: sa.Connection, id_or_name: str) -> Token:
    found = _where(connection, _columns.token_id == id_or_name)
    found = found or valid(connection, _columns.name == id_or_name)
    if not found:  # The message leaves out what was given, which may be a secret pasted by mistake.
        raise NotFoundError("no token has that id, and no valid token has that name", reason="NO_SUCH_TOKEN")
    if len(found) > 1:
        ids = ", ".join(token.token_id for token in found)
        raise PreconditionError(f'"{id_or_name}" has several tokens. Name one of {ids}', reason="AMBIGUOUS_NAME")
    token = found[0]
    if not token.HasField("revoke_time"):
        token.revoke_time.GetCurrentTime()
        query = tokens.update().where(_columns.token_id == token.token_id)
        connection.execute(query.values(revoked=True, body=token.SerializeToString()))
    return token


def list_tokens(connection: sa.Connection, page: Page) -> tuple[list[Token], str]:
    return page.read(connection, sa.select(_columns.seq, _columns.body), _columns.seq, Token)


def _lifetime(token: Token) -> Duration:
    lifetime = Duration()
    if token.HasField("expire_time"):
        lifetime.FromNanoseconds(token.expire_time.ToNanoseconds() - token.create_time.ToNanoseconds())
    return lifetime


def _seconds_left(token: Token) -> float:
    return token.expire_time.ToNanoseconds() / 1e9 - time.time() if token.HasField("expire_time") else math.inf


def valid(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Token]:
    return [token for token in _where(connection, ~_columns.revoked, *conditions) if _seconds_left(token) > 0]


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Token]:
    return [Token.FromString(body) for body in connection.scalars(sa.select(_columns.body).where(*conditions))]
