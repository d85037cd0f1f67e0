"""The household world: ALFWorld's rules and wording, on generated rooms or imported games."""

from maskworld_envs.household.world import Household

__all__ = ["Household"]
