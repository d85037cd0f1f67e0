"""Imitates TextWorld's batched environment, which `AlfredTWEnv.init_env` returns."""

import contextlib
import io
import random
import re
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maskworld import wire
from maskworld._calls import Call, encoded
from maskworld._client import Client
from maskworld.adapters._rollout import Rollout
from maskworld.adapters._sharing import process_client
from maskworld.alfworld_games import TASK_TYPES, goal_type_of
from maskworld.errors import InvalidRequestError, MaskworldError, from_problem
from maskworld.files import read_text
from maskworld.validation import validated

GENERATED = "generated"
_TEXTWORLD_SEED = 1234
_OLD_PUT = re.compile(r"[\s>]*put \S+ \d+ (?:in|on)", re.I)
_OLD_PUT_WARNING = (
    "This agent writes `put … in/on …`, but ALFWorld 0.4.2 takes only `move … to …` and answers "
    "`Nothing happens.` To accept both, pass strict=False to `install` or to `AlfredTWEnv`."
)

Infos = dict[str, list[Any]]


class BatchEnv:
    """Plays `batch_size` games with one request a step. A call that raised is safe to repeat.

    As in TextWorld, a finished game repeats its last result until the next `reset`.
    """

    def __init__(
        self,
        gamefiles: Sequence[str],
        batch_size: int,
        settings: Mapping[str, Any],
        connection: Mapping[str, Any],
    ) -> None:
        if batch_size < 1 or not gamefiles:
            raise InvalidRequestError("there must be a game, and a `batch_size` of at least 1")
        self.gamefiles, self.batch_size = list(map(str, gamefiles)), batch_size
        self._settings, self._connection = dict(settings), connection
        self._rollouts: list[Rollout] = []
        self._warns_of_put = bool(settings.get("strict"))
        self.last_commands: Sequence[str | None] = []
        self.seed(_TEXTWORLD_SEED)

    @property
    def obs(self) -> tuple[str, ...]:
        return tuple(rollout.observation for rollout in self._rollouts)

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Restart the order of the games. It is the order that TextWorld gives for this seed."""
        self._shuffler = np.random.RandomState(seed)
        self._order = list(self.gamefiles)
        self._episode_seeds = random.Random(None if seed is None else int(seed))
        self._upcoming: deque[tuple[str, int]] = deque()
        return [seed]

    def skip(self, nb_games: int = 1) -> None:
        for _ in self._peek(nb_games):
            self._upcoming.popleft()

    def reset(self) -> tuple[tuple[str, ...], Infos]:
        games = self._peek(self.batch_size)
        requests = [self._reset_request(gamefile, seed) for gamefile, seed in games]
        self.close()
        self._rollouts = [Rollout.of(reply) for reply in self._send(requests)]
        self.skip(self.batch_size)
        self.last_commands = [None] * self.batch_size
        names = [_name(game, opening) for (game, _), opening in zip(games, self.obs, strict=True)]
        return self.obs, self._infos(names)

    def step(
        self, commands: Sequence[str]
    ) -> tuple[tuple[str, ...], tuple[float, ...], tuple[bool, ...], Infos]:
        """Return the observations, the scores so far, which games are over, and the infos."""
        if not self._rollouts:
            raise InvalidRequestError("call reset() first")
        if isinstance(commands, str) or len(commands) != self.batch_size:
            raise InvalidRequestError(f"step() takes a list of {self.batch_size} commands")
        if self._warns_of_put and any(_OLD_PUT.match(str(command)) for command in commands):
            self._warns_of_put = False
            warnings.warn(_OLD_PUT_WARNING, stacklevel=2)
        live = [pair for pair in zip(self._rollouts, commands, strict=True) if not pair[0].done]
        replies = self._send([{"op": "step"} | r.step_fields(command) for r, command in live])
        for (rollout, _), reply in zip(live, replies, strict=True):
            rollout.note(reply)
        self.last_commands = commands
        scores = tuple(1 if r.info["success"] else r.reward or 0 for r in self._rollouts)
        dones = tuple(rollout.done for rollout in self._rollouts)
        # ALFWorld names the game only at a reset.
        return self.obs, scores, dones, self._infos([None] * self.batch_size)

    def render(self, mode: str = "human") -> io.StringIO | str | None:
        text = "\n-----\n".join(
            f"{observation}\n" if command is None else f"> {command}\n{observation}\n"
            for command, observation in zip(self.last_commands, self.obs, strict=False)
        )
        text += "\n"
        if mode == "human":
            print(text, end="")
            return None
        return io.StringIO(text) if mode == "ansi" else text

    def close(self) -> None:
        requests = [{"op": "close", "episode_id": r.episode_id} for r in self._rollouts]
        self._rollouts = []
        with contextlib.suppress(MaskworldError):  # Unclosed episodes expire anyway.
            self._send(requests)

    @property
    def _client(self) -> Client:
        return process_client(**self._connection)

    def _peek(self, count: int) -> list[tuple[str, int]]:
        """Return the next games, each with a seed for its steering. Every epoch is shuffled."""
        while len(self._upcoming) < count:
            self._shuffler.shuffle(self._order)
            self._upcoming += [(game, self._episode_seeds.getrandbits(31)) for game in self._order]
        return [self._upcoming[index] for index in range(count)]

    def _reset_request(self, gamefile: str, seed: int) -> dict[str, Any]:
        request = {"op": "reset"} | self._settings
        if gamefile.startswith(f"{GENERATED}:"):
            _, split, task_seed = gamefile.split(":")
            return request | {"split": split, "seed": int(task_seed)}
        return request | {"task": self._import(gamefile), "seed": seed}

    def _import(self, gamefile: str) -> wire.Task:
        """Have the server parse the game, so that the client needs none of the world's code."""
        fields = {"source": gamefile, "game": read_text(Path(gamefile))}
        body = encoded(validated(wire.ImportRequest, fields))
        return self._client._send(Call("POST", "/v1/tasks/import", wire.Task, body))

    def _send(self, requests: list[dict[str, Any]]) -> list[Any]:
        results = self._client.batch(requests) if requests else []
        for result in results:
            if isinstance(result, wire.ErrorReply):
                raise from_problem(result.error)
        return results

    def _infos(self, names: Sequence[str | None]) -> Infos:
        each = [rollout.info for rollout in self._rollouts]
        infos = {
            "won": [info["success"] for info in each],
            "admissible_commands": [list(info["admissible_commands"]) for info in each],
            "extra.gamefile": list(names),
        }
        if self._settings["expert_plan"]:
            # Callers index the plan, so ALFWorld's expert says `look` where it has nothing to do.
            infos["extra.expert_plan"] = [list(info["expert_plan"] or ["look"]) for info in each]
        return infos


def _name(gamefile: str, opening: str) -> str:
    """Name a generated task like a real one, since agents read the task type from the path."""
    if not gamefile.startswith(f"{GENERATED}:"):
        return gamefile
    _, split, seed = gamefile.split(":")
    task_type = TASK_TYPES[goal_type_of(opening.rpartition("Your task is to: ")[2])]
    return f"{GENERATED}/{split}/{task_type}-{seed}/trial_{seed}/game.tw-pddl"
