"""`wardn init`: draft a policy."""

import json
from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.base.terminal import printable
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags


def init(
    *command: Command,
    out: Path,
    servers: ServerFlags = NO_SERVERS,
    ledger: Path | None = None,
    extends: str = "",
    force: bool = False,
) -> None:
    """Draft a policy from a preset, from the servers' real tools, or from a run that went well.

    Example: `wardn init --out policy.json --servers servers.json`

    Example: `wardn init --out policy.json --ledger run.jsonl`

    Parameters
    ----------
    out
        The policy file to write.
    ledger
        Instead of servers: draft the tightest policy that allows the calls which this run let through.
    extends
        The preset or file to start from; a file's path is taken from the folder of --out. Default: careful with
        servers, and without them, the preset of each door.
    force
        Replace the policy file if it exists.
    """
    from wardn.ledger.names import check_not_reserved
    from wardn.policy.loading import check_extends
    from wardn.policy.validation import parse_policy

    check_not_reserved(out := at_home(out), "--out")
    if out.exists() and not force:
        raise WardnError(f"{out} exists — pass --force to overwrite")
    for source in filter(None, (ledger, servers.servers)):
        if out.resolve() == at_home(source).resolve():
            raise WardnError(f"--out {out} is the file that the draft is made from")
    document: dict[str, Any]
    if ledger is None and not servers.given(command):
        document = {"format": "wardn-policy/1", "extends": extends or "default", "rules": []}
        summary = f"it extends {document['extends']} — the rules that you add come first"
    elif ledger is None:
        from wardn.policy.authoring.drafts import draft_from_tools
        from wardn.policy.authoring.survey import survey

        document = draft_from_tools(survey(servers.load(command)), extends or "careful")
        summary = _summary(document) + "consider bounds and a budget"
        if "sql_tools" in document:
            summary += ", and check the dialects in `sql_tools`"
    elif servers.given(command) or extends:
        raise WardnError(f"give either --ledger or {'--extends' if extends else 'servers'}, not both")
    else:
        from wardn.audit.calls import Ledger
        from wardn.policy.authoring.observed import draft_from_ledger

        document = draft_from_ledger(Ledger(ledger))
        summary = _summary(document) + "it allows little but this run's calls"
    if "extends" in document:
        check_extends(document["extends"], out)
    parse_policy({"default": "deny"} | document, {})
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(json.dumps(document, indent=2) + "\n")
    except OSError as error:
        raise WardnError(f"cannot write policy {out}: {error.strerror}") from None
    print(printable(f"wrote {out}: {summary}"))


def _summary(document: dict[str, Any]) -> str:
    return f"{len(document['rules'])} rule(s), default deny — review every rule; "
