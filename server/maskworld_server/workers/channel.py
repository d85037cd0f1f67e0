"""Remote procedure calls between the processes of one server, over Unix sockets.

Messages are pickled, as in `multiprocessing`. The sockets lie in a folder that only the server's
own user can open, so every message comes from the server itself.
"""

import asyncio
import contextlib
import itertools
import pickle
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal

_LENGTH_BYTES = 8

Procedure = Callable[..., Awaitable[Any]]
_Kind = Literal["call", "cancel", "result", "error"]
_Message = tuple[_Kind, int, Any]
"""A message has a kind, the number of the call that it belongs to, and its contents."""


class PeerLostError(Exception):
    """The other process ended before it answered. It may have done the work."""


class Channel:
    """Calls another process. It connects at the first call, and again after a loss."""

    def __init__(self, address: Path) -> None:
        self._address = address
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._reading: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()

    async def call(self, procedure: str, *arguments: Any) -> Any:
        """Return what the procedure returns, or raise what it raises."""
        writer, number = self._writer or await self._connect(), next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        try:
            _send(writer, ("call", number, (procedure, arguments)))
            return await answer
        except asyncio.CancelledError:
            _send(writer, ("cancel", number, None))
            raise
        finally:
            del self._answers[number]

    async def wake(self) -> None:
        """Connect without a call, which makes the supervisor start the process if need be."""
        with contextlib.suppress(PeerLostError):
            await self._connect()

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _connect(self) -> asyncio.StreamWriter:
        async with self._connecting:
            if self._writer is None:
                try:
                    reader, self._writer = await asyncio.open_unix_connection(str(self._address))
                except OSError as error:
                    raise PeerLostError from error
                self._reading = asyncio.create_task(self._read_answers(reader, self._writer))
            return self._writer

    async def _read_answers(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            async for kind, number, contents in _messages(reader):
                if (answer := self._answers.get(number)) is None or answer.done():
                    continue
                if kind == "error":
                    answer.set_exception(contents)
                else:
                    answer.set_result(contents)
        finally:
            self._writer = None
            writer.close()
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_exception(PeerLostError())


class Answerer:
    """Answers the calls of other processes, each in a task of its own."""

    def __init__(
        self, procedures: Mapping[str, Procedure], as_error: Callable[[Exception], Exception]
    ) -> None:
        """`as_error` turns whatever a procedure raises into an exception that can be pickled."""
        self._procedures, self._as_error = procedures, as_error
        self._running: set[asyncio.Task[None]] = set()

    async def start(self, listener: socket.socket) -> None:
        # uvloop keeps no reference to a Unix server, and stops one that is garbage collected.
        self._server = await asyncio.start_unix_server(self._serve_caller, sock=listener)

    async def finish(self) -> None:
        """Wait until every call that has come in is answered."""
        while self._running:
            await asyncio.wait(self._running)

    async def _serve_caller(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        calls: dict[int, asyncio.Task[None]] = {}

        async def answer(number: int, procedure: str, arguments: tuple[Any, ...]) -> None:
            try:
                _send(writer, ("result", number, await self._procedures[procedure](*arguments)))
            except Exception as error:
                _send(writer, ("error", number, self._as_error(error)))
            finally:
                del calls[number]

        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            async for kind, number, contents in _messages(reader):
                if kind == "call":
                    task = calls[number] = asyncio.create_task(answer(number, *contents))
                    self._running.add(task)
                    task.add_done_callback(self._running.discard)
                elif number in calls:
                    calls[number].cancel()


def _send(writer: asyncio.StreamWriter, message: _Message) -> None:
    if not writer.is_closing():
        pickled = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        writer.write(len(pickled).to_bytes(_LENGTH_BYTES) + pickled)


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[_Message]:
    """Yield each message until the connection ends."""
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
            yield pickle.loads(await reader.readexactly(length))
