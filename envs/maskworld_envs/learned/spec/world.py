"""`SpecWorld`: a tool world whose spec was induced from logs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from maskworld.wire import Info, Split, Task
from maskworld_envs.audit import Player, TaskAudit
from maskworld_envs.core.documents import Document
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Name
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.spec import files
from maskworld_envs.learned.spec.calls import parse_reply, signature_of
from maskworld_envs.learned.spec.files import Logged
from maskworld_envs.learned.spec.python.functions import PythonTools, Result
from maskworld_envs.learned.spec.recordings import Recordings
from maskworld_envs.learned.spec.tasks import declared, migration
from maskworld_envs.learned.spec.tasks.sampler import TaskSampler, is_from_the_spec
from maskworld_envs.learned.world import LearnedWorld, StoredWorld
from maskworld_envs.tools.customer.turns import note_call
from maskworld_envs.tools.rendering.replies import Reply, error_text
from maskworld_envs.tools.rendering.response_template import Invented
from maskworld_envs.tools.runtime.calls import BadCallError, ToolCall, read_call
from maskworld_envs.tools.spec.loading import SpecFiles
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Database, ToolGoal, ToolState, as_text
from maskworld_envs.tools.tasks import open_database
from maskworld_envs.tools.turns import ToolTurn, code_turn
from maskworld_envs.tools.world import ToolWorld
from maskworld_envs.traces.trace import LabeledTransition, Trace

_SEED_DIGITS = 12


class SpecWorld(ToolWorld, LearnedWorld[ToolState]):
    """A task lists only the collections in which it differs from the spec's own records."""

    method = "spec"
    needs_model = False
    has_rules = True
    drops_unsound_tasks = True

    def __init__(
        self,
        spec: Spec,
        logged: Logged,
        episodes: Mapping[Split, Sequence[Trace]],
        comments: Mapping[str, Sequence[str]] | None = None,
        rewards: Rewards | None = None,
        python: PythonTools | None = None,
    ) -> None:
        """`comments` are written above each tool by `store`."""
        super().__init__(spec, declared.FUNCTIONS)
        self.rewards = rewards or Rewards()
        declared.require_supported(self.rewards)
        self.logged, self.episodes, self._comments = logged, episodes, comments or {}
        self.python, self.blocks = python, python is not None
        # A world that blocks is called from several threads, and the sampler builds parts lazily.
        self._sampling = threading.RLock()
        self._recordings = Recordings(logged.recordings)
        rows = {name: collection.records for name, collection in spec.collections.items()}
        self._shared = open_database(spec, Database(records=rows), ToolGoal(), "")

    def store(self, folder: Path) -> dict[str, Any]:
        document = self.spec.model_dump(by_alias=True, exclude_unset=True)
        files.write_files(folder, document, self._comments, self.logged)
        return {}

    @classmethod
    def restore(cls, stored: StoredWorld) -> Self:
        spec = SpecFiles.read(stored.folder / files.SPEC).spec()
        logged = Document.read(stored.folder / files.LOGGED).validated(Logged)
        spec = spec.model_copy(update={"name": stored.name})
        python = PythonTools.read(stored.folder, spec)
        return cls(spec, logged, stored.episodes, rewards=stored.rewards, python=python)

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        with self._sampling:
            allows_unsound = not self.drops_unsound_tasks
            if task := self.sampler.declared.get(seed, split, even_if_unsound=allows_unsound):
                return task
            if self.spec.tasks and is_from_the_spec(seed, split):
                return super().generate(seed, split=split, difficulty=difficulty)
            return self.sampler.sample(seed, split, difficulty)

    @cached_property
    def sampler(self) -> TaskSampler:
        today = self._today(self._shared).isoformat() if self.spec.today else ""
        guessed = {tool for tool in self.logged.guessed_effects if not self.runs_python(tool)}
        return TaskSampler(self, self.episodes, self.composer, guessed, today, self.rewards)

    def warm_up(self) -> None:
        self.sampler.warm_up()

    def audit_task(self, task: Task) -> TaskAudit:
        if migration.is_from_the_logs(task):
            with self._sampling:
                return self.sampler.audit(task)
        return super().audit_task(task)

    def audit_tasks(self, player: Player) -> list[TaskAudit]:
        return [*self.sampler.audits(), *super().audit_tasks(player)]

    @cached_property
    def _digest(self) -> str:
        return migration.digest_of(self._shared.records)

    def database_for(self, trace: Trace) -> Database:
        """Return a logged episode's start. Collections that it leaves out are the spec's."""
        if (records := self.logged.starts.get(trace.fingerprint)) is None:
            return Database(records_digest=self._digest)
        return Database(
            records_digest=self._digest,
            seed=int(trace.fingerprint[:_SEED_DIGITS], 16),
            records={name: rows for name, rows in records.items() if name in self.spec.collections},
            new_ids=self.logged.new_ids.get(trace.id, {}),
        )

    def task_without_goal(self, trace: Trace) -> Task:
        state = self.database_for(trace).model_dump(exclude_defaults=True)
        return Task(
            id=trace.id, world=self.name, instruction=trace.instruction, state=state, goal={}
        )

    def start(self, task: Task) -> ToolState:
        migration.require_the_same_records(task, self._digest)
        state, shared = super().start(task), self._shared
        listed = task.state.get("records", {})
        records = {**shared.records, **{name: state.records[name] for name in listed}}
        serials = {**shared.serials, **state.serials}
        # The seed finds a database's recordings, so it is the same wherever there is only one.
        seed = state.seed if self.logged.starts else 0
        goal = state.goal
        if migration.needs_migrating(task):
            with self._sampling:
                goal = migration.migrated_goal(task, goal, self.sampler.logged)
        return replace(
            state, seed=seed, goal=goal, before=records, records=records, serials=serials
        )

    def prepare(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn:
        return self._recorded(state, action, conditions) or self.by_spec(state, action, conditions)

    def by_spec(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn:
        """Return the turn that `prepare` would give if no reply were recorded."""
        turn = super().prepare(state, action, conditions)
        if turn.call and not turn.is_reproducible and not self.runs_python(turn.call.name):
            return replace(turn, source="guessed")  # The reply holds a value that nothing explains.
        if not (turn.reason or "").startswith("tool_failed"):
            return turn
        # The expression that failed is for whoever edits the spec, so it stays in `reason`.
        text = (error_text(self.spec, "tool_failed", "The tool cannot take these arguments."),)
        return replace(turn, canvas=text, reply=Reply(text))

    def run_tool(self, state: ToolState, call: ToolCall, conditions: Conditions) -> ToolTurn:
        if not self.runs_python(call.name):
            return super().run_tool(state, call, conditions)
        after, reply, *_ = self.call_python(state, call)
        signature = self.signatures[call.name]
        return code_turn(
            self.spec, signature, call, conditions, before=state, after=after, reply=reply
        )

    def runs_python(self, tool: str) -> bool:
        """Return whether a function in `tools.py` replaces the tool's steps."""
        return self.python is not None and tool in self.python.tools

    def call_python(self, state: ToolState, call: ToolCall) -> Result:
        """Check the call's arguments, and pass them to the function that replaces its tool."""
        assert self.python is not None
        arguments = self.signatures[call.name].checked(call.arguments)
        return self.python.call(state, call.name, arguments, self._today(state))

    def _recorded(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn | None:
        if not self.logged.recordings:
            return None
        try:
            call = read_call(action, strict=conditions.strict, schemas=self._inputs)
        except BadCallError:
            return None
        signature = signature_of(call.name, call.arguments)
        if state.dialogue and call.name == self.completion.name:
            return None
        if not self._recordings.has(state, signature) or conditions.fault(call.name):
            return None
        turn = self.by_spec(state, action, Conditions(call=conditions.call))
        if (recording := self._recordings.find(state, signature, turn.rules_text)) is None:
            return None
        text = (Name(recording.reply),)
        is_as_the_spec_has_it = not recording.refused and turn.reason is None
        recorded = ToolTurn(
            after=turn.after if is_as_the_spec_has_it else state,
            reason="invalid: as in the logs" if recording.refused else None,
            context=None,
            canvas=text,
            wording=(),
            source="recorded",
            reply=Reply(text),
            call=call,
        )
        return recorded if is_as_the_spec_has_it else note_call(state, recorded)

    def observation(self, turn: ToolTurn, answer: str) -> str:
        """Return the reply as the logs would print it."""
        if turn.source == "recorded" or turn.call is None:
            return answer
        tool = self.spec.tools[turn.call.name]
        if tool.plain and isinstance(turn.reply.template, Invented):
            return as_text(parse_reply(answer)[0])
        if tool.notation:
            return super().observation(turn, answer)
        return self.logged.json_style.apply(answer)

    def hints(self, state: ToolState, *, opening: bool) -> Info:
        info = super().hints(state, opening=opening)
        if opening and self.discovered.rules:
            return info | {"rules": list(map(str, self.discovered.rules))}
        return info

    def follow(self, trace: Trace) -> Iterator[LabeledTransition[ToolState, None]]:
        state = self.start(self.task_without_goal(trace))
        for index, step in enumerate(trace.steps):
            if index >= trace.history:
                yield LabeledTransition(trace, index, state, None)
            turn = self.prepare(state, step.action, Conditions(step=index + 1))
            state = self.resolve(turn, turn.rules_text).state
