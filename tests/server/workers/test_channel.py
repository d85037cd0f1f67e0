import asyncio
import gc

import pytest
import uvloop

from maskworld.errors import BackendError
from maskworld_server.episodes.metrics import as_error
from maskworld_server.workers.channel import Answerer, Channel
from maskworld_server.workers.folder import ServerFolder


def test_results_errors_and_cancellations_cross_a_channel_after_a_collection():
    async def divide(dividend, divisor):
        return dividend / divisor

    async def fail():
        raise BackendError("down", retry_after=3)

    async def wait():
        started.set()
        await asyncio.Event().wait()

    async def scenario():
        answerer = Answerer({"divide": divide, "fail": fail, "wait": wait}, as_error)
        await answerer.start(folder.listen(0))
        gc.collect()
        channel = Channel(folder.address(0))
        assert await channel.call("divide", 6, 3) == 2
        with pytest.raises(BackendError, match="down") as failure:
            await channel.call("fail")
        assert failure.value.retry_after == 3
        waiting = asyncio.create_task(channel.call("wait"))
        await started.wait()
        waiting.cancel()
        await answerer.finish()

    folder, started = ServerFolder.create(), asyncio.Event()
    try:
        uvloop.run(asyncio.wait_for(scenario(), 60))
    finally:
        folder.delete()
