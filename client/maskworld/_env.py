"""One episode at a time, as a Gymnasium environment."""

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
from maskworld._episode import Episode
from maskworld._sampler import TaskSampler
from maskworld._spaces import AnyText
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
    """A client for each process id. A copy starts empty, since sockets cannot be copied."""

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


class WorldEnv(gymnasium.Env[str, str]):
    """Observations and actions are strings. Reward is 1 on reaching the goal, else 0.

    `settings` are the fields of `wire.ResetRequest`; `reset(options=…)` overrides them for one
    episode. With `tasks`, a list or a file, a seeded reset plays task number `seed % len(tasks)`.
    Unseeded resets play every task, in a shuffled order, before they repeat one.

    A step or reset that raised, for Ctrl-C too, is safe to repeat. A copy or a pickle goes on from
    the same place, in an episode of its own.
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
        self._episode = Episode()

    @property
    def episode_id(self) -> str | None:
        return self._episode.id

    @episode_id.setter
    def episode_id(self, episode_id: str | None) -> None:
        self._episode = self._episode._replace(id=episode_id, owner=os.getpid())

    @property
    def client(self) -> Client:
        """This process's client: a forked process must not use its parent's sockets."""
        if (pid := os.getpid()) not in self._clients:
            self._clients[pid] = Client(self._url, api_key=self._api_key, timeout=self._timeout)
        return self._clients[pid]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, wire.Info]:
        restart_sampler([self], [seed], [(options or {}).get("task")])
        self._episode = self._plan_reset(seed, options)._replace(pending_reply=None)
        [reply] = send_items(self.client, self._episode.reset_items())
        after = Episode.after_reset(reply)
        return commit([self], [after], (reply["observation"], reply["info"]))

    def step(self, action: str) -> tuple[str, float, bool, bool, wire.Info]:
        text = action_text(action)
        try:
            reply = with_resync([self], lambda: self._take_step(text))
            reward, info = reply["reward"] + self._episode.pending_reward, reply["info"]
            outcome = reply["observation"], reward, reply["terminated"], reply["truncated"], info
            return commit([self], [self._episode.after_step(reply)], outcome)
        except BaseException:
            self._episode = self._episode._replace(in_doubt=True)
            raise

    def steer(self, steering: SteeringLike) -> None:
        """Replaces the steering from the next step to the end of this episode."""
        self._episode = self._episode._replace(steering=validated(wire.Steering, dict(steering)))

    def fork(self, count: int = 1) -> list[Self]:
        """Independent copies of this environment, from where it stands."""
        forks = self.client.fork(self._episode.live_id(), count)
        return [self._clone(self._episode.copied(fork, os.getpid())) for fork in forks]

    def transcript(self) -> wire.Transcript:
        return self.client.transcript(self._episode.live_id())

    def close(self) -> None:
        close_episodes(self, [self])

    def __copy__(self) -> Self:
        return self._clone(self._forked(os.getpid()))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        vars(clone).update(copy.deepcopy(vars(self), memo), _episode=self._forked(os.getpid()))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may be loaded often or never, so it names a snapshot that nobody owns."""
        return vars(self) | {"_episode": self._forked(owner=None)}

    def _clone(self, episode: Episode) -> Self:
        clone = object.__new__(type(self))
        generator = copy.deepcopy(self._np_random)
        vars(clone).update(vars(self), _episode=episode, _clients=_Clients(), _np_random=generator)
        clone._sampler = copy.copy(self._sampler)
        return clone

    def _forked(self, owner: int | None) -> Episode:
        if self._episode.id is not None:
            with contextlib.suppress(EpisodeNotFoundError):  # Then the copy has lost it too.
                return self._episode.copied(self.client.fork(self._episode.id)[0], owner)
        return self._episode.copied(self._episode.id, owner=None)

    def _plan_reset(self, seed: int | None, options: Mapping[str, Any] | None) -> Episode:
        """The episode state that holds the next reset request. Nothing is sent yet."""
        if seed is not None:
            seed = operator.index(seed)  # NumPy's integers too.
            super().reset(seed=seed)
            self._episode = self._episode._replace(drawn_seed=None)
        settings = self.settings | dict(options or {})
        seed = settings.get("seed") if seed is None else seed
        if self._tasks and settings.get("task") is None:
            index = self._draw_task() if seed is None else seed % len(self._tasks)
            settings["task"] = self._tasks[index]
        seed = self._draw_seed() if seed is None else seed
        return self._episode.before_reset(validated(wire.ResetRequest, settings | {"seed": seed}))

    def _draw_seed(self) -> int:
        """A random seed. A retried reset gets the same one, and draws no second."""
        if (seed := self._episode.drawn_seed) is None:
            before = self.np_random.bit_generator.state
            try:
                seed = int(self.np_random.integers(1 << 31))
                self._episode = self._episode._replace(drawn_seed=seed)
            except BaseException:
                self.np_random.bit_generator.state = before
                raise
        return seed

    def _draw_task(self) -> int:
        """The next index into `tasks`. A retried reset gets the same one, and skips none."""
        if (index := self._episode.drawn_task) is None:
            before = self._sampler.position
            try:
                index = self._sampler.draw()
                self._episode = self._episode._replace(drawn_task=index)
            except BaseException:
                self._sampler.position = before
                raise
        return index

    def _take_step(self, action: str) -> Result:
        if isinstance(planned := self._plan_step(action), dict):
            return planned
        return vars(self.client._send(_calls.encoded_step(self._episode.id, planned)))

    def _plan_step(self, action: str) -> Result | bytes:
        """The request body to send, or the recovered reply if this retries a finished step."""
        episode = self._episode
        if reply := episode.pending_reply:
            if reply["terminated"] or reply["truncated"] or reply["action"] == action:
                return reply
            episode = self._episode = episode.skip_pending_reply()
        if episode.owner != os.getpid():
            [fork] = self.client.fork(episode.live_id())
            episode = self._episode = episode.copied(fork, os.getpid())
        return episode.step_body(action)


def restart_sampler(
    envs: Sequence[WorldEnv], seeds: Sequence[int | None], given_tasks: Sequence[TaskLike | None]
) -> None:
    """A seeded reset starts a new epoch of the shared task list, and counts as part of it."""
    pairs = zip(seeds, given_tasks, strict=True)
    seeded = [(operator.index(seed), task) for seed, task in pairs if seed is not None]
    if seeded and envs[0]._tasks:
        envs[0]._sampler.restart(seeded[0][0], [seed for seed, task in seeded if not task])
        for env in envs:
            env._episode = env._episode._replace(drawn_task=None)


def with_resync(envs: Sequence[WorldEnv], attempt: Callable[[], Value]) -> Value:
    """Runs `attempt`. On a step conflict, recovers the lost replies and runs it once more."""
    try:
        return attempt()
    except ConflictError:
        behind = False
        for env in envs:
            if env._episode.in_doubt and env._episode.id is not None:
                missed = env.transcript().steps[env._episode.steps :]
                if len(missed) == 1:
                    env._episode = env._episode._replace(pending_reply=missed[0].model_dump())
                    behind = True
        if not behind:
            raise
    return attempt()


def commit(envs: Sequence[WorldEnv], episodes: Sequence[Episode], outcome: Value) -> Value:
    """Updates every environment and returns `outcome`. An interrupt rolls all of them back."""
    before = [env._episode for env in envs]
    try:
        for env, episode in zip(envs, episodes, strict=True):
            env._episode = episode
        return outcome
    except BaseException:
        for env, episode in zip(envs, before, strict=True):
            env._episode = episode
        raise


def send_items(client: Client, items: Sequence[Item]) -> list[Result]:
    """As `batches.exchange`, for requests that are already valid and encoded."""
    replies = []
    for result in client._batch(items) if items else ():
        if "error" in result:
            raise from_problem(wire.Problem.model_validate(result["error"]))
        if "closed" not in result:
            replies.append(result)
    return replies


def close_episodes(connected: WorldEnv, envs: Sequence[WorldEnv]) -> None:
    """Never raises or waits long: what a lost server still holds will expire."""
    items = [_calls.close_item(owned) for env in envs for owned in env._episode.owned_ids()]
    for env in envs:
        env._episode = Episode()
    if items:
        with contextlib.suppress(MaskworldError):
            connected.client.timeout = min(connected.client.timeout, 1)
            connected.client._batch(items)
    if client := connected._clients.pop(os.getpid(), None):
        client.close()
