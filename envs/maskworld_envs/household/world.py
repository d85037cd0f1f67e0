"""Joins the household's rules, wording and checks into a `World`."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.wire import INJECTED_FAULT, Info, Split, Task, explain
from maskworld_envs.core.steering import Conditions, training_conditions
from maskworld_envs.core.text import BLANK, Canvas, Name, Text
from maskworld_envs.core.world import Briefing, Context, Turn, World
from maskworld_envs.household import facts, generator, goals, narration, rules, templates, view
from maskworld_envs.household.commands import FORMS, Command, parse, parse_error, tidy
from maskworld_envs.household.dataset import sample_steps
from maskworld_envs.household.document import Goal, Room
from maskworld_envs.household.expert import expert_plan
from maskworld_envs.household.state import House, build_house

_CANONICAL = Conditions()


@dataclass(frozen=True, kw_only=True)
class HouseTurn(Turn[House]):
    command: Command | None = None
    canonical: Text = ()
    """The step's facts, in ALFWorld's words."""


class Household(World[House]):
    name = "household"
    description = "ALFWorld's household tasks, in generated rooms or imported games."
    small_model = "household-small"

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        return generator.generate(seed, split, difficulty)

    def start(self, task: Task) -> House:
        try:
            room, goal = Room.model_validate(task.state), Goal.model_validate(task.goal)
        except ValidationError as error:
            part = "goal" if error.title == Goal.__name__ else "state"
            raise InvalidRequestError(f"the task's {part} is wrong: {explain(error)}") from error
        return build_house(room, goal, task.instruction)

    def opening(self, state: House) -> str:
        return narration.opening(state)

    def briefing(self, state: House) -> Briefing:
        return Briefing(task=state.scene.instruction, rules=templates.RULES)

    def prepare(self, state: House, action: str, conditions: Conditions) -> HouseTurn:
        line = action.strip() if conditions.strict else tidy(action)
        command = parse(line)
        fault = conditions.fault(command.verb if command else None)
        if line == "help" and not fault:
            return HouseTurn(
                after=state, reason=None, context=None, canvas=(templates.HELP,), wording=()
            )

        reason = rules.refusal(state, command) if command else parse_error(line)
        if command and not reason and not fault:
            after = rules.apply(state, command)
            canonical = narration.narrate(after, command, _CANONICAL)
            plain = conditions.steering.style == "canonical"
            wording = canonical if plain else narration.narrate(after, command, conditions)
        else:
            after = state
            if fault:
                reason = INJECTED_FAULT + fault
            template = templates.FAULTS[fault] if fault else templates.REFUSED
            canonical, wording = template.render(_CANONICAL), template.render(conditions)

        context = None
        if conditions.has_model:
            words = view.split_action(line)
            context = Context.under(conditions, words, view.records(state, words), fault)
        is_noisy = context.noisy if context else conditions.noisy()
        if is_noisy:
            wording += (conditions.rng("detail").choice(templates.NOISE),)
        return HouseTurn(
            after=after,
            reason=reason,
            context=context,
            canvas=BLANK,
            wording=(wording,),
            command=command,
            canonical=canonical,
        )

    def check(self, turn: HouseTurn, observation: str) -> str | None:
        context = turn.context
        assert context is not None
        if context.style == "canonical" and not context.fault and not context.directives:
            exact = "".join(turn.canonical)
            if not context.noisy:
                return None if observation == exact else "it is not ALFWorld's exact text"
            if not observation.startswith(f"{exact} "):
                return "it is not ALFWorld's exact text and one more detail"
        echoed = [part for part in context.action if isinstance(part, Name)]
        return facts.find_mismatch(observation, turn.canonical, turn.command, echoed)

    def repair(self, turn: HouseTurn) -> Canvas:
        return facts.LEXICON.pin_facts(turn.wording[0])

    def success(self, state: House) -> bool:
        return goals.is_won(state)

    def progress(self, state: House) -> float:
        return goals.progress(state)

    def hints(self, state: House, *, opening: bool) -> Info:
        return {"admissible_commands": rules.admissible_commands(state)}

    def expert_plan(self, state: House) -> list[str]:
        return expert_plan(state)

    def facts(self, state: House) -> dict[str, str]:
        shown = {"you are at": ", ".join(state.here) or "the middle of the room"}
        shown["you hold"] = state.holding or "nothing"
        shown |= {item: ", ".join(sorted(marks)) for item, marks in state.marks.items() if marks}
        for place, items in state.contents.items():
            contents = ", ".join(items) or "empty"
            if state.is_closed(place):
                shown[place] = f"closed: {contents}"
            elif place in state.opened:
                shown[place] = f"open: {contents}"
            else:
                shown[place] = contents
        return shown

    def tool_names(self) -> frozenset[str]:
        return frozenset(FORMS)

    def practice(self, seed: int) -> Iterator[HouseTurn]:
        for step, (house, action) in enumerate(sample_steps(seed), start=1):
            yield self.prepare(house, action, training_conditions(seed, step))
