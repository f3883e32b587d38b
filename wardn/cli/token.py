"""`wardn token`."""

import sys

from cyclopts import App

from wardn.cli.options import AsJson, DatabaseUrl
from wardn.cli.output import print_json

app = App(name="token", help="Bearer tokens for `wardn serve`.\n\nExample: `wardn token add billing-bot`")


@app.command
def add(
    name: str,
    /,
    *,
    reviewer: bool = False,
    conversations: bool = False,
    group: tuple[str, ...] = (),
    expires: str = "",
    rotate: bool = False,
    database: DatabaseUrl = "",
) -> None:
    """Make a token and print it. Only its hash is kept.

    Example: `export WARDN_TOKEN=$(wardn token add billing-bot)`

    Parameters
    ----------
    name
        The agent's name in rules, records and reviews, or the reviewer's in the ledger.
    reviewer
        A token that decides held calls, and cannot make calls.
    conversations
        Believe what this agent's program says of conversations, and of the person's words. Its model must have no way
        to set them, nor to read the token.
    group
        A group of the holder, for `match.group` and `reviewers`. Repeat it for more.
    expires
        When it ends: after 12h or 90d, or at 2027-06-30 or 2027-06-30T18:00Z.
    rotate
        Make a second token for a name that has one, like the first. `revoke --old` then ends the first.
    """
    from wardn.serve.tokens import Role, TokenStore

    role: Role = "reviewer" if reviewer else "agent"
    store = TokenStore(database)
    print(store.add(name, role, conversations=conversations, groups=group, expires=expires, rotate=rotate))
    if sys.stdout.isatty():
        print("Copy it now: it cannot be shown again.", file=sys.stderr)


@app.command(name="list")
def list_tokens(*, as_json: AsJson = False, database: DatabaseUrl = "") -> None:
    """List the names that hold a token.

    Example: `wardn token list --json`
    """
    from wardn.serve.tokens import TokenStore

    holders = list(TokenStore(database).holders().values())
    if as_json:
        print_json(holders)
        return
    width = max((len(holder.name) for holder in holders), default=0)
    for holder in holders:
        notes = [f"in {', '.join(holder.groups)}"] if holder.groups else []
        if holder.expires:
            notes.append(f"{'expired' if holder.expired else 'expires'} {holder.expires:%Y-%m-%dT%H:%M:%SZ}")
        print(f"{holder.name:{width}}", f"{holder.role:8}", holder.created, *notes, sep="  ")
    if not holders:
        print("No tokens. Make one with `wardn token add NAME`.", file=sys.stderr)


@app.command
def revoke(name: str, /, *, old: bool = False, database: DatabaseUrl = "") -> None:
    """End a token at once, with whatever it has open.

    Example: `wardn token revoke billing-bot`

    Parameters
    ----------
    name
        The token's name.
    old
        After `add --rotate`: end only the older of its two tokens.
    """
    from wardn.serve.tokens import TokenStore

    TokenStore(database).revoke(name, old=old)
    print(f"Revoked the {'old ' if old else ''}token of {name}.")
