"""Cloud and service CLIs. They have thousands of subcommands, named by a few verbs."""

import re

from wardn.guards.questions import Target
from wardn.guards.shell.call import ProgramCall, shorten
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN, WRITE
from wardn.guards.shell.program import Arguments
from wardn.guards.shell.programs.databases import guess_sql
from wardn.guards.shell.unfamiliar import guess_wrapped
from wardn.guards.shell.words import UNKNOWN_FOLDER, RuntimeWord, name_set

_DESTROYS = (
    r"(?:[a-z-]{1,40}[:-])?(?:delete|destroy|terminate|purge|prune|wipe|drop|erase|rm|rb|del|remove|deregister|truncate)"
    r"(?:[:-][\w-]{1,60})?|schedule-key-deletion|close-account|(?:pg|db|redis):reset"
)
_DETACHES = r"remove-(?:tags|iam|permission|role|user|label|metadata)|delete-tags"
_READS = r"ls|list(?:-[a-z-]++)?|show|describe|get(?:-value|-iam-policy)?|view|status|info|whoami|version|logs|read"
_WRITES = (
    r"create|update|set|add|deploy|start|stop|restart|enable|disable|login|logout|cp|upload|apply|run|ssh|exec|tag"
)
# Before a reading verb there may be only names of resources, or `reset list` would pass for a listing.
_GROUPS = name_set(
    """compute container sql storage iam config auth app dns pubsub logging run scheduler spanner firestore kms
    monitoring account group vm vmss aks acr webapp functionapp network vnet subnet nsg keyvault secret blob
    resource role assignment ad sp user disk image db server postgres mysql cosmosdb monitor deployment droplet
    kubernetes cluster volume domain alpha beta project machine kv r2 d1 namespace bucket key instance stack env
    node"""
)
_AWS_READS = r"(?:describe|list|get|lookup|search|batch-get|head|filter)-[a-z0-9-]++|scan|query|tail"
_AWS_DOWNLOADS = r"get-(?:object(?:-torrent)?|job-output|export|sdk|media|clip|(?:latest-)?configuration)"
_BATCHES = "--request-items --transact-items"
_AWS_MINTS = r"get-(?:session-token|federation-token|login-password|token|authorization-token|role-credentials)"


def by_verb(call: ProgramCall, arguments: Arguments) -> None:
    operands = arguments.operands
    for position, word in enumerate(operands[:6]):
        if re.fullmatch(_DESTROYS, word) and not re.match(_DETACHES, word):
            call.found(DESTRUCTIVE, f"{shorten(word)} deletes resources or data")
            return
        if position == 0 and word in ("uninstall", "down"):
            call.found(DESTRUCTIVE, f"{word} takes down what was deployed")
        if word == "reset" and position and operands[position - 1] in ("db", "database", "migrate", "pg"):
            call.found(DESTRUCTIVE, "resets a database")
        grouped = all(group in _GROUPS or re.fullmatch(r"[a-z-]++(?<=[^s]s)", group) for group in operands[:position])
        grouped &= "run" not in operands[:position] or call.name == "gcloud"  # elsewhere, `run ls` runs `ls`
        if grouped and re.fullmatch(_READS, word) and not arguments.unfamiliar:
            return
        if re.fullmatch(f"{_READS}|{_WRITES}", word) and word not in _GROUPS:
            break
    call.found(UNKNOWN, "may change remote resources")
    if "run" in operands[:2] and call.name != "gcloud":
        guess_wrapped(operands[operands.index("run") + 1 :], call)
    for value in (*arguments.all_of("--command --sql"), *(word for word in operands[:6] if " " in word)):
        guess_sql(call, value)
        guess_wrapped(["-c", value], call)


def aws(call: ProgramCall, arguments: Arguments) -> None:
    service, operation, *rest = [*arguments.operands, "", ""]
    if service == "s3" and operation in ("ls", "presign"):
        return
    if service == "s3" and operation in ("cp", "mv", "sync", "mb"):
        call.may_change([word for word in rest if not word.startswith("s3://")])
        call.found(DESTRUCTIVE if arguments.has("--delete") else WRITE, f"s3 {operation} changes or deletes objects")
    elif re.fullmatch(_DESTROYS, operation) and not re.match(_DETACHES, operation):
        call.found(DESTRUCTIVE, f"{shorten(operation)} deletes resources or data")
    elif any(re.search(r'"?Delete(?:Request)?"?\s*+[:=]', items) for items in arguments.all_of(_BATCHES)):
        call.found(DESTRUCTIVE, f"{shorten(operation)} deletes items")
    elif (service, operation) != ("configure", "list") and (
        not re.fullmatch(_AWS_READS, operation) or re.fullmatch(_AWS_MINTS, operation)
    ):
        call.found(UNKNOWN, "may change remote resources")
        for value in arguments.all_of("--query-string --sql --statement"):
            guess_sql(call, value)
    # The operations that download take the file to write as a bare operand.
    elif re.fullmatch(_AWS_DOWNLOADS, operation) or (operation.startswith("get-") and len(arguments.operands) > 2):
        call.writes(arguments.operands[-1:])
    elif isinstance(service, RuntimeWord) or isinstance(operation, RuntimeWord):
        call.found(UNKNOWN, "has an operation that is decided at run time")


def long_options_take_values(words: list[str]) -> list[str]:
    """In these CLIs nearly every `--name` takes the next word, so a value such as `delete` is not a verb."""
    spelled: list[str] = []
    for word in words:
        last = spelled[-1] if spelled else ""
        takes = re.fullmatch(r"--(?!no-|quiet|debug|verbose|yes|force|recursive|delete|dry|all$|json$)[\w-]++", last)
        if takes and type(word) is str and type(last) is str and word[:1] != "-":
            spelled[-1] = f"{last}={word}"
        else:
            spelled.append(word)
    return spelled


def api_request(call: ProgramCall, arguments: Arguments) -> None:
    """`gh api` sends a GET unless it is given a method or fields."""
    methods = arguments.all_of("-X --method")
    if any(method.upper() == "DELETE" for method in methods):
        call.found(DESTRUCTIVE, "sends a DELETE request")
    sends = arguments.has("-f -F --field --raw-field --input") and not methods
    overridden = any(not header.lower().startswith("accept") for header in arguments.all_of("-H --header"))
    if sends or overridden or "graphql" in arguments.operands or any(method.upper() != "GET" for method in methods):
        call.found(UNKNOWN, "sends a request that may change things")


def after_separator(call: ProgramCall, arguments: Arguments) -> None:
    """`kubectl exec POD -- COMMAND`"""
    call.runs(arguments.operands[1 if arguments.separator is None else arguments.separator :], UNKNOWN_FOLDER)
    call.fold()
    call.elsewhere = True


def in_container(call: ProgramCall, arguments: Arguments) -> None:
    call.runs(arguments.operands, UNKNOWN_FOLDER)
    call.may_change([value.partition(":")[0] for value in arguments.all_of("-v --volume")])


def named_images(call: ProgramCall, arguments: Arguments) -> list[Target] | None:
    """An image that is removed by its name is build output, like `dist`: it can be built or pulled again."""
    return [] if arguments.operands and all(type(word) is str for word in arguments.operands) else None


def ansible(call: ProgramCall, arguments: Arguments) -> None:
    call.fold()
    if any("state=absent" in value for value in arguments.all_of("-a --args")):
        call.found(DESTRUCTIVE, "removes something from every host")
