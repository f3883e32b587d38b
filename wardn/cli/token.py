"""`wardn token`."""

import sys

from cyclopts import App

from wardn.cli.options import AsJson
from wardn.cli.output import print_json

app = App(name="token", help="Bearer tokens for `wardn serve`.\n\nExample: `wardn token add billing-bot`")


@app.command
def add(name: str, /, *, reviewer: bool = False, conversations: bool = False) -> None:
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
    """
    from wardn.serve.tokens import TokenStore

    print(TokenStore().add(name, "reviewer" if reviewer else "agent", conversations=conversations))
    if sys.stdout.isatty():
        print("Copy it now: it cannot be shown again.", file=sys.stderr)


@app.command(name="list")
def list_tokens(*, as_json: AsJson = False) -> None:
    """List the names that hold a token.

    Example: `wardn token list --json`
    """
    from wardn.serve.tokens import TokenStore

    holders = sorted(TokenStore().holders().values(), key=lambda holder: holder.name)
    if as_json:
        print_json(holders)
        return
    width = max((len(holder.name) for holder in holders), default=0)
    for holder in holders:
        print(f"{holder.name:{width}}  {holder.role:8}  {holder.created}")
    if not holders:
        print("No tokens. Make one with `wardn token add NAME`.", file=sys.stderr)


@app.command
def revoke(name: str, /) -> None:
    """End a token at once, with whatever it has open.

    Example: `wardn token revoke billing-bot`

    Parameters
    ----------
    name
        The token's name.
    """
    from wardn.serve.tokens import TokenStore

    TokenStore().revoke(name)
    print(f"Revoked the token of {name}.")
