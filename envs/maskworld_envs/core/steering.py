"""Turns an episode's steering and seed into the conditions of one step."""

import random
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import get_args

from maskworld.wire import Fault, FaultKind, Steering, Style

_STYLE_WEIGHTS: dict[Style, int] = {"canonical": 11, "varied": 5, "terse": 2, "verbose": 2}


@dataclass(frozen=True, slots=True)
class Conditions:
    """Conditions hold everything besides the state and the action that a step may depend on."""

    seed: int = 0
    step: int = 1
    steering: Steering = field(default_factory=Steering)
    strict: bool = False
    invents: bool = False
    """If this is set, the model invents values that the state lacks."""
    large: bool = False
    """This is set if the model reads plain text and follows instructions."""
    has_model: bool = True
    """This is false under `rules` grounding, so a world can skip building the model's context."""
    checked: bool = False
    """This is true under `checked` grounding, where facts may be pinned and answers repaired."""
    call: int = 0
    """If the step makes several calls, this is the number of the current one, from 1."""

    def rng(self, purpose: str) -> random.Random:
        """Return an independent generator for each purpose, so one draw never changes another."""
        step = f"{self.step}.{self.call}" if self.call else self.step
        return random.Random(f"{self.seed}/{step}/{purpose}")

    def noisy(self) -> bool:
        """Return whether this step's observation carries an irrelevant detail."""
        return self.steering.noise > 0 and self.rng("noise").random() < self.steering.noise

    def fault(self, tool: str | None) -> FaultKind | None:
        """Return the kind of failure that the policy sees. A lost reply looks like a timeout."""
        fault = self.drawn_fault(tool)
        if fault is None:
            return None
        return "timeout" if fault.kind == "lost_reply" else fault.kind

    def drawn_fault(self, tool: str | None) -> Fault | None:
        """Return the fault to inject into this step's call of `tool`, if any.

        A fault whose `at_step` is this step takes priority. Otherwise one categorical draw picks
        among the rates, so each fault fires at its own rate while their sum is at most 1.
        """
        faults = [fault for fault in self.steering.faults if fault.tool in (None, tool)]
        if not faults:
            return None
        for fault in faults:
            if fault.at_step == self.step:
                return fault
        draw = self.rng("fault").random()
        for fault in faults:
            draw -= fault.rate or 0
            if draw < 0:
                return fault
        return None

    def without(self, faults: Collection[Fault]) -> "Conditions":
        kept = tuple(fault for fault in self.steering.faults if fault not in faults)
        return replace(self, steering=self.steering.model_copy(update={"faults": kept}))


def training_conditions(seed: int, step: int) -> Conditions:
    """Sample one training step's steering: mostly canonical, with some of everything else."""
    rng = random.Random(f"steering/{seed}/{step}")
    [style] = rng.choices(list(_STYLE_WEIGHTS), list(_STYLE_WEIGHTS.values()))
    faults = (Fault(kind=rng.choice(get_args(FaultKind)), rate=0.05),)
    return Conditions(seed, step, Steering(style=style, noise=0.1, faults=faults), strict=True)
