"""Asking whether a shell command or a tool of unknown effect is irreversible, before it is decided."""

from msgspec.structs import replace

from wardn.judge import questions
from wardn.judge.model import Unavailable
from wardn.judge.model_clients import ModelClients
from wardn.policy.calls import Call
from wardn.policy.rulebook import Rulebook
from wardn.policy.unrated import is_unknown_tool

UNANSWERED = "the judge could not say whether this call is irreversible"


def needs_checking(book: Rulebook, call: Call, unattended: bool) -> bool:
    if call.veto:
        return False
    if not book.shell_argument(call.tool):
        return unattended and is_unknown_tool(book, call, book.rule(call))
    subject = book.subject(call)
    if subject.command is None or all(part.effect != "unknown" for part in subject.parts()):
        return False
    return not all(ruling.refusal for ruling in book.rule(call).possible())


async def check_command(models: ModelClients, call: Call) -> None:
    """Sets `call.irreversible`. If the judge gives no answer, the call is held where a yes would have mattered."""
    book, earlier = models.run.rules.book, call.hold
    worst = replace(call, irreversible=True)
    either = book.rule(call).paired(book.rule(worst))
    if any((no.rule_id, no.disposition) != (yes.rule_id, yes.disposition) for no, yes in either):
        call.hold = earlier or UNANSWERED  # before asking, so that it also stands if this task fails
    try:
        if (command := book.subject(call).command) is not None:
            score = await models.score(questions.irreversible(models.mask(command)))
        else:
            name = f"{call.server}/{call.tool}" if call.server else call.tool
            score = await models.score(questions.irreversible_call(questions.call_text(name, models.mask(call.args))))
    except Unavailable:
        return
    call.hold, call.scores = earlier, {"irreversible": score}
    call.irreversible = score >= models.thresholds.irreversible
