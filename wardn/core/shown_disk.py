"""What a record keeps of what a door saw on the disk.

The agent did not send this text, and may be able to read the ledger. So it is masked, and a file is left out if it
may be anything but a script, or if the call was stopped for a path.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wardn.guards.placeholders import placeholder
from wardn.guards.questions import Answer, looks_like_script
from wardn.policy.calls import Call, Disk, Link
from wardn.policy.rulings import Rulings

MAX_KEPT = 64_000  # characters of all of a call's scripts
LEFT_OUT = placeholder("script", 0, 0)


def shown_disk(call: Call, disk: Disk, rulings: Rulings, mask: Callable[[Any], Any]) -> Disk:
    stopped = [rule for ruling in rulings.possible() if (rule := ruling.rule) and ruling.disposition != "allow"]
    is_private = bool(call.veto) or any(rule.match.path or rule.match.opens for rule in stopped)
    room = 0 if is_private else MAX_KEPT
    answers = []
    for answer in disk.answers:
        question = answer.question
        if question.kind in ("script", "program", "package", "recipe"):
            room -= len(answer.text)
            if room < 0 or not (
                question.kind in ("package", "recipe") or looks_like_script(question.path, answer.text)
            ):
                answer = replace(answer, text=LEFT_OUT)
        answers.append(answer)
    # With the arguments, so that a secret that they name is also masked where it stands bare.
    _, links, texts, lost, own_env, public = mask(
        [
            call.args,
            [[link.path, link.target, link.via] for link in disk.links],
            [
                [each.question.path, each.question.name, each.question.workspace, each.text, each.folder]
                for each in answers
            ],
            [loss.what for loss in disk.losses],
            list(disk.own_env),
            list(disk.public),
        ]
    )
    shown = Disk(
        tuple(Link(*link) for link in links),
        tuple(
            Answer(replace(each.question, path=path, name=name, workspace=workspace), text, folder)
            for each, (path, name, workspace, text, folder) in zip(answers, texts, strict=True)
        ),
        losses=tuple(replace(loss, what=what) for loss, what in zip(disk.losses, lost, strict=True)),
        own_env=tuple(own_env),
        public=tuple(public),
    )
    return replace(shown, masked=shown != disk)
