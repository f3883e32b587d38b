"""What a command sends to other machines: nothing, data, or a release that cannot be taken back."""

import re
from typing import Literal

from wardn.guards.shell.model import READ, UNKNOWN, SimpleCommand
from wardn.guards.shell.words import name_set
from wardn.guards.urls import hosts_in_text, hosts_of_address, is_elsewhere


def _by_program(table: dict[str, str]) -> dict[str, str]:
    return {name: pattern for names, pattern in table.items() for name in names.split()}


# A pattern is for the start of a program's arguments. `_ANY` skips a few options, and their values.
_ANY = r"(?:-\S++ (?:[^-\s]\S*+ )??){0,8}"
_GOALS = r"(?:\S++ ){0,12}"
_PUBLISHES = _by_program(
    {
        "npm pnpm bun lerna changeset vsce ovsx jsr deno cargo uv poetry pdm hatch flit rye maturin": _ANY + "publish",
        "yarn": _GOALS + "publish",
        "twine": _ANY + "upload",
        "gem docker podman nerdctl helm nuget": "(?:image |compose |manifest )?push|(?:buildx )?build .*--push",
        "dotnet": "nuget push",
        "dart flutter": "pub publish",
        "mix": r"hex\.publish",
        "pod": "trunk push",
        "mvn mvnw": _GOALS + "(?:deploy|release:perform)",
        "gradle gradlew sbt": _GOALS + r"(?:\S*:)?publish(?!\w*Local)\w*+",
        "gh glab": "release create(?!.* (?:--draft|-d)(?: |$))",
        "goreleaser": "release(?!.* --snapshot)",
        "conan": "upload",
        "cabal": "upload .*--publish",
        "stack anaconda luarocks": "upload",
        "hf huggingface-cli": "upload",
        "semantic-release release-it np": "(?!version|changelog).*",
    }
)
_DEPLOY_TASK = r"(?:\S*[:_.-])?(?:deploy|publish)(?:[:_.-]\S*+)?"
# These deploy to production unless they name another stage.
_DEPLOYS = _by_program(
    {
        "fly flyctl firebase kamal cdk sam eb amplify": _ANY + "(?:deploy|publish)",
        "wrangler": _ANY + "(?:pages |versions )?(?:deploy|publish)",
        "gcloud": _ANY + "(?:alpha |beta )?(?:app|run|functions) deploy",
        "az": "(?:webapp|functionapp|containerapp) (?:up|deploy)",
        "railway": "up",
        "mkdocs": _ANY + "gh-deploy",
        "ghp-import": r"(?:.* )?(?:-[a-z]*p[a-z]*|--push)",
        "gh-pages angular-cli-ghpages": "(?!.*--no-push).*",
        "supabase": "functions deploy",
        "eas": "submit|update",
        "aws": _ANY + "(?:cloudformation deploy|lambda update-function-code|ecs update-service)",
        "git": f"push {_ANY}(?:heroku|dokku|prod|production)",
        "make gmake just task rake invoke fab": _GOALS + _DEPLOY_TASK,
    }
) | dict.fromkeys(("npm", "pnpm", "yarn", "bun"), f"{_ANY}(?:run |run-script )?{_DEPLOY_TASK}")
# These do only where they name production.
_DEPLOYS_AS_TOLD = _by_program(
    {
        "vercel vc": r"(?!build|dev|pull|env|ls|list|logs|inspect).*",
        "netlify ntl serverless sls sst cap dep": _GOALS + "deploy",
        "kubectl oc": _ANY + "(?:apply|create|replace|patch|scale|set|rollout (?:restart|undo))",
        "helm helmfile": _ANY + "(?:install|upgrade|rollback|apply|sync)",
        "argocd": "app sync",
        "ansible-playbook": ".*",
    }
)
_APPLIES = _by_program(
    {
        # An operand is a saved plan, which somebody could review.
        "terraform tofu terragrunt": _ANY + r"(?:run-all )?apply(?> -(?:var|var-file|target) \S++| -\S++)*+$",
        "pulumi": _ANY + "(?:up|update)(?!.* --plan)",
    }
)
_MAKES_PUBLIC = _by_program({"gh glab": "(?:repo|gist) (?:create|edit) (?:.* )?(?:--public|--visibility[ =]public)"})
_SKIPS_REVIEW = {
    "gh": _ANY + "pr " + _ANY + "merge (?:.* )?--admin(?:=true)?",
    "az": "repos pr (?:create|update) (?:.* )?--bypass-policy(?! false)(?:=true)?",
}
_DEPLOY_SCRIPT = r"(?:deploy|publish)(?:[_-][\w-]++)?(?:\.(?:sh|bash|py|[cm]?js|ts|rb))?"
_PRODUCTION = r"(?i)(?<![a-z])(?<!non-)(?<!pre-)(?:prod|production|prd|live)(?![a-z])"
_OTHER_STAGE = r"(?i)(?<![a-z])(?:staging|stage|stg|dev|develop|development|test|qa|preview|sandbox|local)(?![a-z])"
_REHEARSAL = r"(?<!\S)(?:--dry-?run(?!=(?:false|none))|--?help|--check|--syntax-check|--list-\w++|-h)(?![\w-])"
_LOCAL_REGISTRY = r"(?:localhost|127\.0\.0\.1):\d"
_INTERPRETERS = name_set("sh bash zsh python python3 node")
_REACH_OUT = name_set("gh glab mail mailx sendmail mutt sftp ftp telnet rclone gsutil dig nslookup host ping")
_TAKES_REMOTES = r"(?:scp|rsync) (?:.* )?[^\s/:-][^\s/:]*+:|aws s3 "


def sends(command: SimpleCommand) -> Literal["nothing", "data", "release"]:
    if release_in(command):
        return "release"
    return "data" if _sends_data(command) else "nothing"


def release_in(command: SimpleCommand) -> str:
    """What the command does that leaves this machine for good, as the end of a sentence about it; or ""."""
    if command.effect == READ or " migrate deploy" in command.text:  # Prisma's word for applying migrations
        return ""
    return next(filter(None, (_release(text, command) for text in (command.text, *command.aliases))), "")


def _release(text: str, command: SimpleCommand) -> str:
    program, _, rest = text.partition(" ")
    if program in _INTERPRETERS:
        program, _, rest = rest.partition(" ")
    program = program.rpartition("/")[2].partition("@")[0]

    def fits(table: dict[str, str]) -> bool:
        return program in table and re.match(rf"(?:{table[program]})(?!\S)", rest) is not None

    if fits(_PUBLISHES):
        found = "" if re.search(_LOCAL_REGISTRY, rest) else "publishes a package"
    elif fits(_MAKES_PUBLIC):
        found = "makes code public"
    elif fits(_SKIPS_REVIEW):
        found = "merges past a branch's required reviews and checks"
    elif fits(_APPLIES):
        found = "changes infrastructure without a saved plan"
    elif fits(_DEPLOYS) or (program.startswith(("deploy", "publish")) and re.fullmatch(_DEPLOY_SCRIPT, program)):
        spellings = " ".join([text, *command.aliases[:2]]).replace("/dev/", "")  # with any `STAGE=dev` in front
        in_production = re.search(_PRODUCTION, text) or not re.search(_OTHER_STAGE, spellings)
        found = "deploys to production" if in_production else ""
    else:
        found = "deploys to production" if fits(_DEPLOYS_AS_TOLD) and re.search(_PRODUCTION, rest) else ""
    return "" if not found or re.search(_REHEARSAL, rest) else found


def _sends_data(command: SimpleCommand) -> bool:
    if any(map(_may_be_elsewhere, command.addresses)):
        return True
    for text in (command.text, *command.aliases):
        program = text.partition(" ")[0]
        if program in _REACH_OUT or re.match(_TAKES_REMOTES, text):
            return True
        # A URL in what `echo` prints is only text, and one beside a client's own address is only data.
        may_connect = (command.effect == UNKNOWN and not command.addresses) or re.match("git (?!commit|tag)", text)
        if may_connect and any(map(is_elsewhere, hosts_in_text(text))):
            return True
    return False


def _may_be_elsewhere(address: str) -> bool:
    if re.match(r"(?:\w++://)?(?:localhost|127\.0\.0\.1)?:\$\{?\w++\}?(?:/|$)|:\d++(?:/|$)", address):
        return False  # only the port is not known, or the host is left out as HTTPie allows
    return address[:1] in ("$", "`") or any(map(is_elsewhere, hosts_of_address(address)))
