"""From a model's name to its back end. Nothing here imports torch until a model is loaded."""

import asyncio
from pathlib import Path

from maskworld.errors import BackendError, InvalidRequestError
from maskworld_server.backends.backend import Answer, Backend, Question

SHIPPED = Path(__file__).parent.parent / "models"


def load_backend(model: str) -> Backend:
    from maskworld_server.backends.small import SmallBackend
    from maskworld_server.engine.device import choose_device

    shipped = {folder.name: folder for folder in SHIPPED.iterdir() if folder.is_dir()}
    folder = shipped.get(model) or Path(model)
    if not folder.is_dir():
        raise InvalidRequestError(
            f"no model `{model}`: name a folder, or one of {', '.join(shipped)}"
        )
    return SmallBackend(folder.name, folder, choose_device())


class LazyBackend(Backend):
    """A shipped model that loads at its first question, so that `rules` never pays for torch."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._backend: Backend | None = None
        self._loading = asyncio.Lock()

    async def fill(self, question: Question) -> Answer:
        if self._backend is None:
            async with self._loading:
                try:
                    self._backend = self._backend or await asyncio.to_thread(
                        load_backend, self.name
                    )
                except ImportError as error:
                    raise BackendError(f"{error}: install maskworld's `server` extra") from error
        return await self._backend.fill(question)

    async def close(self) -> None:
        if self._backend:
            await self._backend.close()
