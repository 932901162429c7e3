"""`hardbank token`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.v1.access_pb2 import Token

app = typer.Typer(help="Create, list and revoke access tokens.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who will hold it. Reviews are recorded under this.")],
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help="agent, viewer, reviewer, operator or admin.")],
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Create a token and print it, this once. From the first one on, every caller on a port needs a token."""
    with options.client(server, home, config) as client:
        made = client.tokens.create(name, role=role)
    if json:
        terminal.out_json({**_document(made.token), "token": made.secret})
    else:
        terminal.out(made.secret)
        terminal.err(
            f"Created {made.token.token_id} for {name}, as {role.lower()}. It cannot be shown again. "
            "Its holder sets it as HARDBANK_TOKEN."
        )


@app.command("list")
def list_tokens(
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """List the tokens, without their secrets."""
    with options.client(server, home, config) as client:
        found = [_document(token) for token in client.tokens.list()]
    if json:
        terminal.out_json(found)
    elif found:
        rows = [
            (each["token_id"], each["name"], each["role"], _minute(each["created"]), _minute(each["revoked"]))
            for each in found
        ]
        terminal.table([("Token", "Name", "Role", "Created (UTC)", "Revoked (UTC)"), *rows])
    else:
        terminal.err("There are no tokens, so a server answers anyone on this machine and nobody else.")


@app.command()
def revoke(
    token: Annotated[str, typer.Argument(metavar="TOKEN", help="A token's id, or its holder's name.")],
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Refuse a token from now on, and end its open streams."""
    with options.client(server, home, config) as client:
        revoked = client.tokens.revoke(token)
    if json:
        terminal.out_json(_document(revoked))
    else:
        terminal.out(f"Revoked {revoked.token_id}, held by {revoked.name}.")


def _document(token: "Token") -> dict[str, Any]:
    from hardbank.shared.access import Role

    return {
        "token_id": token.token_id,
        "name": token.name,
        "role": str(Role(token.role)),
        "created": token.create_time.ToJsonString(),
        "revoked": token.revoke_time.ToJsonString() if token.HasField("revoke_time") else None,
    }


def _minute(time: str | None) -> str:
    return (time or "")[:16].replace("T", " ")
