"""An admin's calls for tokens."""

import uuid
from collections.abc import Iterator

from hardbank.clients.sdk._connection import Connection, pages
from hardbank.shared.access import Role
from hardbank.shared.config.settings import suggestion
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import access_pb2 as pb

_ROLES = {str(role): role for role in Role if role != Role.SERVICE}


class Tokens:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str, *, role: str) -> pb.CreateTokenResponse:
        """Makes a token, whose `secret` is shown only now. Once there is one, every caller on a port needs one."""
        if role.lower() not in _ROLES:
            raise InvalidInputError(f'there is no role "{role}". {suggestion(role, _ROLES)}')
        number = pb.Role.ValueType(_ROLES[role.lower()])
        with self._connection.calls() as stubs:
            return stubs.access.CreateToken(pb.CreateTokenRequest(name=name, role=number, request_id=uuid.uuid4().hex))

    def list(self) -> Iterator[pb.Token]:
        """Lists the tokens, the oldest first, with the revoked ones."""
        with self._connection.calls() as stubs:
            for page in pages(stubs.access.ListTokens, pb.ListTokensRequest()):
                yield from page.tokens

    def revoke(self, id_or_name: str) -> pb.Token:
        with self._connection.calls() as stubs:
            return stubs.access.RevokeToken(pb.RevokeTokenRequest(token_id=id_or_name)).token
