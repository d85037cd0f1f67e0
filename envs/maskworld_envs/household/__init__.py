"""The household world plays generated rooms or imported games, by ALFWorld's rules and wording."""

from maskworld_envs.household.world import Household

__all__ = ["Household"]
