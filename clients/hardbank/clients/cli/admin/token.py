"""`hardbank token`."""

import math
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.v1.access_pb2 import Token

app = options.App("Create, list and revoke access tokens.")


@app.command()
def create(
    common: options.Common,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who will hold it. Reviews are recorded under this.")],
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help="agent, viewer, reviewer, operator or admin.")],
    days: Annotated[
        float | None,
        typer.Option("--expires-in", metavar="DAYS", min=0, max=36_525, help="Default: valid until it is revoked."),
    ] = None,
) -> None:
    """Create a token and print it, this once. From the first one on, every caller on a port needs a token."""
    if days is not None and math.isnan(days):
        raise typer.BadParameter("it must be a number of days", param_hint="--expires-in")
    with common.client() as client:
        made = client.tokens.create(name, role=role, lifetime=None if days is None else timedelta(days))
    common.done(made.secret, {**_document(made.token), "token": made.secret})
    if not common.json:
        terminal.err(
            f"Created {made.token.token_id} for {name}, as {role.lower()}. It cannot be shown again. "
            "Its holder sets it as HARDBANK_TOKEN."
        )


@app.command("list")
def list_tokens(common: options.Common) -> None:
    """List the tokens, without their secrets."""
    with common.client() as client:
        found = [_document(token) for token in client.tokens.list()]
    times = {f"{name.capitalize()} (UTC)": terminal.short_time(name) for name in ("created", "expires", "revoked")}
    if_empty = "There are no tokens, so a server answers anyone on this machine and nobody else."
    common.listing(found, {"Token": "token_id", "Name": "name", "Role": "role", **times}, if_empty)


@app.command()
def revoke(
    common: options.Common,
    token: Annotated[str, typer.Argument(metavar="TOKEN", help="A token's id, or its holder's name.")],
) -> None:
    """Refuse a token from now on, and end its open streams."""
    with common.client() as client:
        revoked = client.tokens.revoke(token)
    common.done(f"Revoked {revoked.token_id}, held by {revoked.name}.", _document(revoked))


def _document(token: "Token") -> dict[str, Any]:
    from hardbank.shared.access.callers import Role

    return {
        "token_id": token.token_id,
        "name": token.name,
        "role": str(Role(token.role)),
        "created": token.create_time.ToJsonString(),
        "expires": token.expire_time.ToJsonString() if token.HasField("expire_time") else None,
        "revoked": token.revoke_time.ToJsonString() if token.HasField("revoke_time") else None,
    }
