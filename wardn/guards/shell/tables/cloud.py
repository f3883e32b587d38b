"""Cloud providers, object stores and hosted services."""

import msgspec

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import cloud

_DELETES = Program(DESTRUCTIVE, "text", dry="--dry-run -n --dryrun", why="deletes stored objects")
_TEXT = Program(READ, "text")
_BY_VERB = Program(
    READ,
    "text",
    flags="-q -y -f --quiet --yes --force --all --json --recursive",
    values="""-g -n -o -a -l --project --region --zone --format --filter --limit --output --query --name
        --resource-group --subscription --app --location --command --sql""",
    destructive="--delete-unmatched-destination-objects",
    dry="--dry-run --help",
    unknown="--flags-file",
    respell=cloud.long_options_take_values,
    check=cloud.by_verb,
)

TABLE: Table = {
    "aws": Program(
        READ,
        "text",
        values="--query --profile --region --output --bucket --key --name --function-name",
        unknown="--endpoint-url --cli-auto-prompt",
        dry="--dryrun --dry-run",
        flags="--delete --cli",
        respell=cloud.long_options_take_values,
        check=cloud.aws,
    ),
    "gcloud az doctl heroku fly flyctl hcloud eksctl kind minikube k3d argocd flux velero": _BY_VERB,
    # Here a verb such as `list` may load the project's own code, or be the name of something to deploy.
    """vercel netlify wrangler firebase supabase railway linode-cli oci ibmcloud scw openstack kops vagrant
    multipass lxc incus cdk sam amplify vault consul nomad pscale neonctl turso
    databricks cf""": msgspec.structs.replace(_BY_VERB, effect=UNKNOWN),
    "gsutil s3cmd s5cmd mc azcopy": Program(
        UNKNOWN,
        flags="-m -q",
        sub={
            "ls du cat stat": _TEXT,
            "cp mv mb put get copy": Program(WRITE, "last"),
            "rsync sync mirror": Program(
                WRITE,
                "last",
                destructive="-d --delete --delete-removed --remove --delete-destination",
                dry="-n --dry-run",
            ),
            "rm rb del remove": _DELETES,
        },
    ),
    "rclone": Program(
        UNKNOWN,
        sub={
            "ls lsd lsl lsf lsjson size cat listremotes version": Program(
                READ, "text", closed=True, flags="-R --recursive", values="--max-depth"
            ),
            "copy copyto move moveto mkdir": Program(WRITE, "last"),
            "sync delete deletefile purge cleanup dedupe": _DELETES,
        },
    ),
    "hdfs hadoop": Program(UNKNOWN, single_dash=True, destructive="-rm -rmr -expunge -format"),
}
