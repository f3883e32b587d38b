"""Handing the governor's commands to the doors' tickets."""

import trio

from wardn.core import wording
from wardn.core.commands import Finish, Forward, Read, Refuse, Stall
from wardn.run.channels import Run
from wardn.run.messages import Drain, Elicit, Stop


async def deliver_replies(run: Run) -> None:
    """Until the run ends, in good order or not. No ticket is left waiting then."""
    tickets = run.tickets
    try:
        async with trio.open_nursery() as nursery:
            while True:
                for command in await run.replies.receive():
                    match command:
                        case Finish():
                            ticket = tickets.pop(command.id)
                            ticket.seq = command.seq
                            if command.twin_of:
                                ticket.finish_as_twin(tickets[command.twin_of], command.answer)
                            else:
                                ticket.finish(command.answer)
                        case Refuse():
                            ticket = tickets.pop(command.id)
                            ticket.seq = command.seq
                            ticket.refuse(command.text)
                        case Forward():
                            ticket = tickets.pop(command.id) if command.hosted else tickets[command.id]
                            ticket.seq = command.seq
                            ticket.forward(command)
                        case Stall():
                            tickets[command.id].seq = command.seq
                            tickets[command.id].hold()
                        case Read() if command.id in tickets:
                            nursery.start_soon(run.serve_read, command, tickets[command.id].read)
                        case Elicit() if command.id in tickets:
                            elicit = tickets[command.id].elicit
                            nursery.start_soon(run.replies.answer_with, command.ref, elicit, command.question)
                        case Read() | Elicit():
                            run.replies.answer(command.ref, None)
                        case Drain():
                            run.intake.answer(command.ref)
                        case Stop():
                            nursery.cancel_scope.cancel()
                            return
    finally:
        run.replies.close()
        while tickets:
            tickets.popitem()[1].refuse(wording.GONE)
