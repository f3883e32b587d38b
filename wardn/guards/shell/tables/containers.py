"""Containers, clusters and infrastructure as code."""

import msgspec

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import cloud

_TEXT = Program(READ, "text")
_CHANGES = Program(WRITE, "text")
_DELETES = Program(DESTRUCTIVE, "text", dry="--dry-run", why="deletes resources and the data in them")
_DELETES_IMAGES = msgspec.structs.replace(_DELETES, targets=cloud.named_images)
_IN_CONTAINER = Program(
    UNKNOWN,
    "command",
    skip=1,
    flags="-i -t -d -T -P --rm --interactive --tty --detach --privileged --init --no-deps --read-only",
    values="""-e -u -w -v -p -m -h -l --env --user --workdir --volume --publish --name --network --mount
    --platform --entrypoint --memory --cpus --restart --gpus --label""",
    inputs="--env-file",
    check=cloud.in_container,
)
_COMPOSE = Program(
    UNKNOWN,
    values="-p --project-name --profile",
    inputs="-f --file --env-file --project-directory",
    inherit=False,
    sub={
        "ps ls logs top images port version events stats": _TEXT,
        "config": Program(READ, "text", outputs="-o --output", write="--lock-image-digests"),
        "build pull push start stop restart pause unpause kill create": _CHANGES,
        "up": Program(WRITE, "text", destructive="-V --renew-anon-volumes", why="deletes volumes"),
        "down": Program(
            WRITE,
            "text",
            values="-t",
            destructive="-v --volumes --rmi",
            dry="--dry-run",
            why="deletes volumes or images",
        ),
        "rm": _DELETES,
        "exec run": _IN_CONTAINER,
    },
)
_OBJECT_VERBS: Table = {
    "ls list ps logs top port history diff stats df du info events version show search images": _TEXT,
    "inspect": Program(READ, "text", values="-f --format", write="--bootstrap"),
    """build pull push tag create start stop restart pause unpause kill rename update connect disconnect login
    logout use load""": _CHANGES,
    "save export": Program(WRITE, "text", outputs="-o --output"),
    "cp": Program(WRITE, "last"),
    "rm remove prune reset": _DELETES,
    "rmi": _DELETES_IMAGES,
    "exec run": _IN_CONTAINER,
}
_PLANS = Program(DESTRUCTIVE, "text", why="destroys infrastructure")

TABLE: Table = {
    "docker podman nerdctl crictl": Program(
        UNKNOWN,
        flags="-D --debug",
        values="-H --host -c --context -l --log-level",
        read="-v",
        inherit=False,
        sub={
            **_OBJECT_VERBS,
            """container volume network system context service stack secret config node plugin pod manifest
            machine""": Program(UNKNOWN, sub=_OBJECT_VERBS),
            # The build cache and untagged layers are build output.
            "builder buildx": Program(UNKNOWN, sub={**_OBJECT_VERBS, "prune": _CHANGES}),
            "image": Program(
                UNKNOWN,
                sub={
                    **_OBJECT_VERBS,
                    "rm remove": _DELETES_IMAGES,
                    "prune": Program(WRITE, "text", destructive="-a --all", why="deletes images"),
                },
            ),
            "compose": _COMPOSE,
            "swarm": Program(UNKNOWN, sub={"leave": _DELETES}),
        },
    ),
    "docker-compose podman-compose": _COMPOSE,
    "k3s-uninstall.sh k3s-agent-uninstall.sh rke2-uninstall.sh": _DELETES,
    "kubectl oc": Program(
        UNKNOWN,
        flags="-A --all-namespaces --insecure-skip-tls-verify",
        values="""-n --namespace --context --cluster --user -s --server --as -o --output -l --selector -c
        --container --request-timeout""",
        # A kubeconfig can name a program that fetches credentials.
        inputs="--kubeconfig",
        unknown="--kubeconfig",
        write="--profile --profile-output --cache-dir --log-file --output-directory",
        sub={
            "get describe logs top explain version api-resources api-versions events cluster-info wait": _TEXT,
            "config": Program(
                WRITE,
                sub={
                    "view current-context get-contexts get-clusters get-users": _TEXT,
                    "delete-context delete-cluster delete-user": _DELETES,
                },
            ),
            "auth": Program(UNKNOWN, sub={"can-i whoami": _TEXT}),
            "rollout": Program(WRITE, sub={"status history": _TEXT}),
            "create patch label annotate scale set expose autoscale cordon uncordon taint": Program(
                WRITE, "text", inputs="-f --filename"
            ),
            "apply replace": Program(
                WRITE,
                "text",
                inputs="-f --filename -k",
                destructive="--prune --force",
                dry="--dry-run",
                why="deletes resources",
            ),
            "cp": Program(WRITE, "last"),
            "delete drain delete-project": _DELETES,
            "exec run debug rsh": Program(UNKNOWN, "text", check=cloud.after_separator),
        },
    ),
    "helm": Program(
        UNKNOWN,
        values="-n --namespace --kube-context",
        inputs="--kubeconfig",
        unknown="--kubeconfig --post-renderer",
        sub={
            "list ls status get history show search version env lint": _TEXT,
            "template": Program(READ, inputs="-f --values", outputs="--output-dir", write="--dependency-update"),
            "repo plugin dependency": Program(WRITE, sub={"list ls": _TEXT}),
            "install upgrade rollback pull package create push": _CHANGES,
            "uninstall delete del un": _DELETES,
        },
    ),
    "terraform tofu terragrunt": Program(
        UNKNOWN,
        single_dash=True,
        chdir="-chdir",
        read="-v -version",
        sub={
            "show output version graph validate": _TEXT,
            "providers": Program(READ, "text", most=0),
            "fmt": Program(WRITE, read="-check"),
            "init get import taint untaint refresh": _CHANGES,
            "plan": UNKNOWN,
            "apply": Program(
                UNKNOWN,
                "paths",
                destructive="-destroy -replace",
                why="destroys infrastructure",
            ),
            "destroy": _PLANS,
            "state": Program(
                WRITE,
                sub={
                    "list show pull": _TEXT,
                    "rm push": Program(DESTRUCTIVE, "text", dry="-dry-run", why="drops state"),
                },
            ),
            "workspace": Program(WRITE, sub={"list show": _TEXT, "delete": _PLANS}),
        },
    ),
    "pulumi": Program(
        UNKNOWN,
        values="-s --stack -C --cwd",
        sub={
            "whoami version": _TEXT,
            "destroy down": _PLANS,
            "stack state": Program(UNKNOWN, sub={"ls output": _TEXT, "rm delete": _PLANS}),
        },
    ),
    "serverless sls sst": Program(UNKNOWN, sub={"remove": _PLANS}),
    "kubeadm": Program(UNKNOWN, sub={"reset": _PLANS}),
    "virsh": Program(UNKNOWN, values="-c", sub={"list dominfo dumpxml": _TEXT, "destroy undefine": _DELETES}),
    "VBoxManage": Program(
        UNKNOWN, sub={"list showvminfo": _TEXT, "unregistervm": Program(WRITE, destructive="--delete --delete-all")}
    ),
    "ansible": Program(UNKNOWN, "text", values="-m -i -u", scripts="-a --args", check=cloud.ansible),
    "ansible-playbook": UNKNOWN,
}
