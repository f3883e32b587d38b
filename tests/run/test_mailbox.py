import random

import pytest
import trio
from trio.testing import wait_all_tasks_blocked as settled

from wardn.base.errors import WardnError
from wardn.run.mailbox import BATCH, BATCHES, Mailbox
from wardn.run.messages import Flush


@pytest.mark.parametrize("seed", range(5))
async def test_order_is_kept_however_full_the_channel_is(seed):
    rng, mailbox, posted, taken = random.Random(seed), Mailbox(), 0, []
    for _ in range(40):
        for _ in range(rng.choice([1, 5, BATCH * BATCHES * 2])):
            mailbox.post(posted)
            posted += 1
        for _ in range(rng.randint(0, BATCHES)):
            taken += await mailbox.receive() if len(taken) < posted else []
    assert taken + mailbox.close() == list(range(posted))


async def test_a_door_waits_for_room_only_while_the_channel_is_full(nursery):
    mailbox, brought = Mailbox(), []

    async def door():
        while True:
            await mailbox.room()
            mailbox.post(0)
            brought.append(0)

    nursery.start_soon(door)
    await settled()
    assert len(brought) == BATCH * BATCHES + 1
    await mailbox.receive()
    await settled()
    assert len(brought) == BATCH * (BATCHES + 1) + 1


async def test_an_asker_that_gives_up_cancels_the_work_and_a_closed_mailbox_fails_its_questions(nursery):
    mailbox, ended = Mailbox(), []

    async def answer():
        (question,) = await mailbox.receive()
        await mailbox.answer_with(question.ref, trio.sleep_forever)
        ended.append(question)
        await mailbox.receive()
        mailbox.close()

    nursery.start_soon(answer)
    async with trio.open_nursery() as asking:
        asking.start_soon(mailbox.ask, Flush())
        await settled()
        asking.cancel_scope.cancel()
    with pytest.raises(WardnError, match="has ended"):
        await mailbox.ask(Flush())
    assert len(ended) == 1
