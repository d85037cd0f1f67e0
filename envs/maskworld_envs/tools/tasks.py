"""Instantiates a spec's task template, and runs its solution to check that it wins."""

import contextlib
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.core.documents import Place
from maskworld_envs.tools.conversation import Dialogue
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.evaluator import ExpressionError, Functions, free_names, parse
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.runtime.goals import Judge
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.spec.functions import sampling_functions
from maskworld_envs.tools.spec.models import Allow, Spec, Step, TaskTemplate
from maskworld_envs.tools.state import Allowance, Database, Record, ToolGoal, ToolState, as_text
from maskworld_envs.tools.stored_tasks import without_the_brief
from maskworld_envs.tools.turns import ToolTurn

_MAX_DRAWS = 100
NO_TASK_INSTRUCTION = "Explore the tools. This world declares no task, so it gives no reward."


class TemplateError(InvalidRequestError):
    """A task cannot be made, because of the part of the spec at `place`."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, place))}: {problem}")
        self.place, self.problem = place, problem


class _RejectedSampleError(TemplateError):
    """A `get` or `require` in the setup rejected the sampled records, so they are sampled again."""


def open_database(spec: Spec, database: Database, goal: ToolGoal, instruction: str) -> ToolState:
    """Return the first state of an episode, with the records indexed by key."""
    records: dict[str, dict[str, Record]] = {name: {} for name in spec.collections}
    serials = {}
    for name, rows in database.records.items():
        if name not in records:
            raise InvalidRequestError(f"the task has records of `{name}`, which {spec.name} lacks")
        key = spec.collections[name].key
        records[name] = {
            as_text(row[key]): Record(name, row[key], row) for row in rows if key in row
        }
        if len(records[name]) < len(rows):
            raise InvalidRequestError(f"each record of `{name}` needs a `{key}` of its own")
        serials[name] = max([len(rows), *(row[key] for row in rows if isinstance(row[key], int))])
        if spec.collections[name].first_id == serials[name]:  # The keys count from 0.
            serials[name] -= 1
    dialogue = Dialogue(without_the_brief(database.conversation)) if database.conversation else None
    state = ToolState(database.seed, instruction, goal, records, records, serials)
    return replace(state, dialogue=dialogue, new_ids=database.new_ids)


def after_reset(spec: Spec, state: ToolState, functions: Functions) -> ToolState:
    """Run the spec's `on_reset` steps. What they change belongs to the first state."""
    if not spec.on_reset:
        return state
    interpreter = Interpreter(spec, state, functions, Budget.for_judging())
    interpreter.names["instruction"] = state.instruction
    with _errors_at(("on_reset",)):
        interpreter.perform(spec.on_reset)
    if refusal := interpreter.refusal:
        raise TemplateError(("on_reset",), f"it refuses the task ({refusal.kind}: {refusal.about})")
    return replace(interpreter.state, before=interpreter.state.records)


def rows_of(state: ToolState) -> dict[str, list[dict[str, Any]]]:
    return {name: list(map(dict, records.values())) for name, records in state.records.items()}


def choose_template(spec: Spec, seed: int, split: Split, difficulty: float) -> str | None:
    """Sample a template's name. Those near `difficulty` are likelier, but any can be drawn."""
    if not spec.tasks:
        return None
    tasks = {name: task for name, task in spec.tasks.items() if task.split in (None, split)}
    if not tasks:
        raise InvalidRequestError(f"`{spec.name}` has no task template for the split `{split}`")
    weights = [(1.05 - abs(task.difficulty - difficulty)) ** 2 for task in tasks.values()]
    return random.Random(f"template/{split}/{seed}").choices(list(tasks), weights)[0]


class TaskMaker:
    """Makes tasks from templates by rejection sampling."""

    def __init__(
        self,
        spec: Spec,
        functions: Functions,
        play: Callable[[ToolState, str], ToolTurn],
        is_won: Callable[[ToolState], bool],
    ) -> None:
        self._spec, self._functions, self._play, self._is_won = spec, functions, play, is_won

    def make(self, name: str | None, seed: int, split: Split, difficulty: float) -> Task:
        """Return the seed's task from the template `name`. None gives a task with no goal."""
        rng = random.Random(f"{self._spec.name}/{split}/{seed}")
        task_id = f"{name or 'explore'}-{split}-{seed}-d{difficulty:g}"
        for _ in range(_MAX_DRAWS - 1):
            with contextlib.suppress(_RejectedSampleError):
                return self._draw(name, task_id, rng, difficulty)
        return self._draw(name, task_id, rng, difficulty)

    def sample_state(self, rng: random.Random, difficulty: float) -> ToolState:
        """Return a first state with no goal. It has the literal records and those from `data`."""
        for _ in range(_MAX_DRAWS - 1):
            with contextlib.suppress(_RejectedSampleError):
                return self._sample_data(rng, difficulty).state
        return self._sample_data(rng, difficulty).state

    def _sample_data(self, rng: random.Random, difficulty: float) -> Interpreter:
        spec = self._spec
        literal = {key: collection.records for key, collection in spec.collections.items()}
        blank = open_database(
            spec, Database(seed=rng.getrandbits(48), records=literal), ToolGoal(), ""
        )
        functions = {**self._functions, **sampling_functions(spec, rng, difficulty)}
        interpreter = Interpreter(spec, blank, functions, Budget.for_generating())
        _run_setup(interpreter, ("data",), spec.data)
        return interpreter

    def _draw(self, name: str | None, task_id: str, rng: random.Random, difficulty: float) -> Task:
        spec, interpreter = self._spec, self._sample_data(rng, difficulty)
        instruction, goal, place = NO_TASK_INSTRUCTION, ToolGoal(), ("tasks", name or "")
        if name:
            interpreter.names.update(spec.tasks[name].constants)
            _run_setup(interpreter, (*place, "setup"), spec.tasks[name].setup)
            with _errors_at((*place, "instruction")):
                instruction = interpreter.evaluator.text(_phrasing(spec.tasks[name], rng))
            with _errors_at(place):
                goal = _goal(interpreter, spec.tasks[name])

        database = Database(seed=interpreter.state.seed, records=rows_of(interpreter.state))
        start = open_database(spec, database, goal, instruction)
        interpreter.state = after_reset(spec, start, self._functions)
        solution = self._solve(interpreter, place, spec.tasks[name]) if name else None
        return Task(
            id=task_id,
            world=spec.name,
            instruction=instruction,
            state=database.model_dump(include={"seed", "records"}),
            goal=goal.model_dump(exclude_defaults=True),
            solution=solution,
        )

    def _solve(self, interpreter: Interpreter, place: Place, template: TaskTemplate) -> list[str]:
        """Play the template's solution until it wins, and return its actions."""
        if self._is_won(replace(interpreter.state, finished=True)):
            raise _RejectedSampleError((*place, "checks"), "the task is won before it starts")
        actions: list[str] = []
        for number, step in enumerate(template.solution):
            replies = []
            with _errors_at((*place, "solution", number)):
                for _ in interpreter.repeats(step):
                    actions.append(str(ToolCall(step.call, interpreter.evaluator.value(step.args))))
                    turn = self._play(interpreter.state, actions[-1])
                    if turn.reason:
                        raise ExpressionError(f"{actions[-1]} was refused: {turn.reason}")
                    interpreter.state = turn.after
                    if self._is_won(interpreter.state):
                        return actions
                    replies.append(_parse_reply(turn.rules_text))
            if step.as_:
                interpreter.names[step.as_] = replies if step.each else next(iter(replies), None)
        judge = Judge(self._spec, interpreter.state, self._functions)
        reason = _why_not_won(judge, interpreter.state.goal)
        for check, error in judge.failures.items():
            raise TemplateError((*place, "checks"), f"`{check}` cannot be judged: {error}")
        raise TemplateError((*place, "solution"), f"it does not win: {reason}")


def _why_not_won(judge: Judge, goal: ToolGoal) -> str:
    failures = [*(f"`{check}` is false" for check in goal.checks), "the answer is wrong"]
    for failure, is_met in zip(failures, judge.subgoals(), strict=False):
        if not is_met:
            return failure
    if damage := judge.damage():
        return f"{damage}, which `allow` lacks"
    return "it never finishes"


@contextlib.contextmanager
def _errors_at(place: Place) -> Iterator[None]:
    """Report a failed expression as an error at `place` in the spec."""
    try:
        yield
    except ExpressionError as error:
        raise TemplateError(place, str(error)) from None


def _run_setup(interpreter: Interpreter, place: Place, steps: list[Step]) -> None:
    for number, step in enumerate(steps):
        with _errors_at((*place, number)):
            interpreter.perform([step])
        if refusal := interpreter.refusal:
            problem = f"it fails on every draw of data ({refusal.kind}: {refusal.about})"
            raise _RejectedSampleError((*place, number), problem)


def _phrasing(template: TaskTemplate, rng: random.Random) -> str:
    instruction = template.instruction
    return instruction if isinstance(instruction, str) else rng.choice(instruction)


def _goal(interpreter: Interpreter, template: TaskTemplate) -> ToolGoal:
    """Return the template's goal, with the setup's value of each name that it mentions."""

    def allowance(allow: Allow) -> Allowance:
        most = 1 if allow.create and allow.most is None else interpreter.evaluator.value(allow.most)
        if not isinstance(most, int | None):
            raise ExpressionError("`most` must be a whole number")
        return Allowance(
            change="create" if allow.create else "update" if allow.update else "delete",
            collection=allow.create or allow.update or allow.delete or "",
            where=allow.where,
            fields=allow.fields,
            most=most,
        )

    checks = template.check_expressions
    sources = [*checks, *filter(None, (allow.where for allow in template.allow))]
    used = {name for source in sources for name in free_names(parse(source))[0]} - {"it"}
    values = {name: interpreter.names[name] for name in sorted(used) if name in interpreter.names}
    interpreter.budget.spend(interpreter.budget.weigh(values))
    return ToolGoal(
        checks=checks,
        answer=interpreter.evaluator.value(template.answer),
        allow=list(map(allowance, template.allow)),
        values=values,
    )


def _parse_reply(reply: str) -> Any:
    try:
        return json.loads(reply)
    except ValueError:
        return reply
