"""Plays one episode at a time, as a Gymnasium environment."""

import contextlib
import copy
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

import gymnasium

from maskworld import _calls, wire
from maskworld._actions import action_text
from maskworld._calls import Item, Result
from maskworld._client import DEFAULT_TIMEOUT, Client, SteeringLike
from maskworld._embedded import find_server
from maskworld._sampler import TaskSampler
from maskworld._spaces import AnyText
from maskworld._state import EnvState
from maskworld._tasks import load_tasks
from maskworld.errors import (
    ConflictError,
    EpisodeNotFoundError,
    InvalidRequestError,
    MaskworldError,
    from_problem,
)
from maskworld.validation import validated

TaskLike = wire.Task | Mapping[str, Any]
Request = dict[str, Any]
Value = TypeVar("Value")


class _Clients(dict[int, Client]):
    """Maps each process id to its client. A copy starts empty, since sockets cannot be copied."""

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


class WorldEnv(gymnasium.Env[str, str]):
    """Plays a world with text observations and actions. Reward is 1 on reaching the goal, else 0.

    `settings` are the fields of `wire.ResetRequest`; `reset(options=…)` overrides them for one
    episode. With `tasks`, a list or a file, a seeded reset plays task number `seed % len(tasks)`.
    Unseeded resets play every task, in a shuffled order, before they repeat one.

    A step or reset that raised, even on Ctrl-C, is safe to repeat. A copy or a pickle continues
    from the same state, in an episode of its own.
    """

    def __init__(
        self,
        *,
        url: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        tasks: Sequence[TaskLike] | str | os.PathLike[str] | None = None,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        request = validated(wire.ResetRequest, settings)
        if request.world is None and request.task is None and tasks is None:
            raise InvalidRequestError('name a world, as in `world="household"`')
        self.settings = settings
        self._tasks = load_tasks(tasks) if isinstance(tasks, str | os.PathLike) else tasks
        if self._tasks is not None and not self._tasks:
            raise InvalidRequestError("`tasks` is empty")
        self._sampler = TaskSampler(len(self._tasks or ()))
        # Start an embedded server now, so that a vector env's workers find it and start none.
        find_server(url, api_key)
        self._url, self._api_key, self._timeout = url, api_key, timeout
        self._clients = _Clients()
        self.observation_space, self.action_space = AnyText(), AnyText()
        self._state = EnvState()

    @property
    def episode_id(self) -> str | None:
        return self._state.id

    @episode_id.setter
    def episode_id(self, episode_id: str | None) -> None:
        self._state = self._state._replace(id=episode_id, owner=os.getpid())

    @property
    def client(self) -> Client:
        """Return this process's client. A forked process must not use its parent's sockets."""
        if (pid := os.getpid()) not in self._clients:
            self._clients[pid] = Client(self._url, api_key=self._api_key, timeout=self._timeout)
        return self._clients[pid]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, wire.Info]:
        restart_sampler([self], [seed], [(options or {}).get("task")])
        self._state = self._plan_reset(seed, options)._replace(pending_reply=None)
        [reply] = send_items(self.client, self._state.reset_items())
        after = EnvState.after_reset(reply)
        return commit([self], [after], (reply["observation"], reply["info"]))

    def step(self, action: str) -> tuple[str, float, bool, bool, wire.Info]:
        text = action_text(action)
        try:
            reply = with_resync([self], lambda: self._take_step(text))
            reward, info = reply["reward"] + self._state.pending_reward, reply["info"]
            outcome = reply["observation"], reward, reply["terminated"], reply["truncated"], info
            return commit([self], [self._state.after_step(reply)], outcome)
        except BaseException:
            self._state = self._state._replace(in_doubt=True)
            raise

    def steer(self, steering: SteeringLike) -> None:
        """Replace the steering from the next step to the end of this episode."""
        self._state = self._state._replace(steering=validated(wire.Steering, dict(steering)))

    def fork(self, count: int = 1) -> list[Self]:
        """Return independent copies of this environment, which continue from its current state."""
        forks = self.client.fork(self._state.live_id(), count)
        return [self._clone(self._state.copied(fork, os.getpid())) for fork in forks]

    def transcript(self) -> wire.Transcript:
        return self.client.transcript(self._state.live_id())

    def close(self) -> None:
        close_episodes(self, [self])

    def __copy__(self) -> Self:
        return self._clone(self._forked(os.getpid()))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        vars(clone).update(copy.deepcopy(vars(self), memo), _state=self._forked(os.getpid()))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a fork that no process owns, since a pickle may be loaded many times or never."""
        return vars(self) | {"_state": self._forked(owner=None)}

    def _clone(self, state: EnvState) -> Self:
        clone = object.__new__(type(self))
        generator = copy.deepcopy(self._np_random)
        vars(clone).update(vars(self), _state=state, _clients=_Clients(), _np_random=generator)
        clone._sampler = copy.copy(self._sampler)
        return clone

    def _forked(self, owner: int | None) -> EnvState:
        """Fork the episode on the server, and return the state for a copy of this environment."""
        if self._state.id is not None:
            with contextlib.suppress(EpisodeNotFoundError):  # Then the copy has lost it too.
                return self._state.copied(self.client.fork(self._state.id)[0], owner)
        return self._state.copied(self._state.id, owner=None)

    def _plan_reset(self, seed: int | None, options: Mapping[str, Any] | None) -> EnvState:
        """Return a state that holds the next reset request, without sending anything."""
        if seed is not None:
            seed = operator.index(seed)  # NumPy's integers too.
            super().reset(seed=seed)
            self._state = self._state._replace(drawn_seed=None)
        settings = self.settings | dict(options or {})
        seed = settings.get("seed") if seed is None else seed
        if self._tasks and settings.get("task") is None:
            index = self._draw_task() if seed is None else seed % len(self._tasks)
            settings["task"] = self._tasks[index]
        seed = self._draw_seed() if seed is None else seed
        return self._state.before_reset(validated(wire.ResetRequest, settings | {"seed": seed}))

    def _draw_seed(self) -> int:
        """Return a random seed. A retried reset gets the same one, without advancing the RNG."""
        if (seed := self._state.drawn_seed) is None:
            before = self.np_random.bit_generator.state
            try:
                seed = int(self.np_random.integers(1 << 31))
                self._state = self._state._replace(drawn_seed=seed)
            except BaseException:
                self.np_random.bit_generator.state = before
                raise
        return seed

    def _draw_task(self) -> int:
        """Return the next index into `tasks`. A retried reset gets the same one, and skips none."""
        if (index := self._state.drawn_task) is None:
            before = self._sampler.position
            try:
                index = self._sampler.draw()
                self._state = self._state._replace(drawn_task=index)
            except BaseException:
                self._sampler.position = before
                raise
        return index

    def _take_step(self, action: str) -> Result:
        if isinstance(planned := self._plan_step(action), dict):
            return planned
        return vars(self.client._send(_calls.encoded_step(self._state.id, planned)))

    def _plan_step(self, action: str) -> Result | bytes:
        """Return the request body to send, or the recovered reply if the step already ran."""
        state = self._state
        if reply := state.pending_reply:
            if reply["terminated"] or reply["truncated"] or reply["action"] == action:
                return reply
            state = self._state = state.skip_pending_reply()
        if state.owner != os.getpid():
            [fork] = self.client.fork(state.live_id())
            state = self._state = state.copied(fork, os.getpid())
        return state.step_body(action)


def restart_sampler(
    envs: Sequence[WorldEnv], seeds: Sequence[int | None], given_tasks: Sequence[TaskLike | None]
) -> None:
    """Start a new epoch of the task list after a seeded reset, whose tasks count as played."""
    pairs = zip(seeds, given_tasks, strict=True)
    seeded = [(operator.index(seed), task) for seed, task in pairs if seed is not None]
    if seeded and envs[0]._tasks:
        envs[0]._sampler.restart(seeded[0][0], [seed for seed, task in seeded if not task])
        for env in envs:
            env._state = env._state._replace(drawn_task=None)


def with_resync(envs: Sequence[WorldEnv], attempt: Callable[[], Value]) -> Value:
    """Run `attempt`. On a step conflict, recover the lost replies and run it once more."""
    try:
        return attempt()
    except ConflictError:
        behind = False
        for env in envs:
            if env._state.in_doubt and env._state.id is not None:
                missed = env.transcript().steps[env._state.steps :]
                if len(missed) == 1:
                    env._state = env._state._replace(pending_reply=missed[0].model_dump())
                    behind = True
        if not behind:
            raise
    return attempt()


def commit(envs: Sequence[WorldEnv], states: Sequence[EnvState], outcome: Value) -> Value:
    """Update every environment and return `outcome`. An interrupt rolls all of them back."""
    before = [env._state for env in envs]
    try:
        for env, state in zip(envs, states, strict=True):
            env._state = state
        return outcome
    except BaseException:
        for env, state in zip(envs, before, strict=True):
            env._state = state
        raise


def send_items(client: Client, items: Sequence[Item]) -> list[Result]:
    """Send encoded requests as a batch, and return the replies to its resets and steps.

    The first error in the batch is raised.
    """
    replies = []
    for result in client._batch(items) if items else ():
        if "error" in result:
            raise from_problem(wire.Problem.model_validate(result["error"]))
        if "closed" not in result:
            replies.append(result)
    return replies


def close_episodes(connected: WorldEnv, envs: Sequence[WorldEnv]) -> None:
    """Close the environments' episodes, ignoring server errors, since open episodes expire."""
    items = [_calls.close_item(owned) for env in envs for owned in env._state.owned_ids()]
    for env in envs:
        env._state = EnvState()
    if items:
        with contextlib.suppress(MaskworldError):
            connected.client.timeout = min(connected.client.timeout, 1)
            connected.client._batch(items)
    if client := connected._clients.pop(os.getpid(), None):
        client.close()
