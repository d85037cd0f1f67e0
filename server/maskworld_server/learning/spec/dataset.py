"""Supplies training steps for the model that fills in what a `spec` world leaves open."""

from maskworld_envs import Conditions
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_server.learning.datasets import LoggedDataset, TurnSampler


class SpecDataset(LoggedDataset[SpecWorld]):
    has_induced_rules = True

    def turn_sampler(self, *, informative_only: bool = False) -> TurnSampler:
        """Draw from the logged calls, with the spec's replies as targets."""
        world = self.world
        cases = (case for trace in world.episodes["train"] for case in world.follow(trace))
        prepared = (world.prepare(c.state, c.transition.action, Conditions()) for c in cases)
        turns = [turn for turn in prepared if turn.context]
        return TurnSampler(lambda rng, count: rng.choices(turns, k=count), turns)


DATASET = SpecDataset
