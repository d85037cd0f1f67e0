"""Says where the agent is, and whether the logs ever accept an action there.

A map is a matter of fixed pairs: the hallway has a door to the workshop, and the kitchen has none.
So these are selectional preferences again, between an action's last name and the agent's place.
"""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from maskworld_envs.learned.transcript.preferences import Preferences

Name = tuple[int, ...]


class Places(BaseModel):
    """A world has these only if what works depends on a fixed place."""

    travel: int
    """The agent is where the latest action of this kind went."""
    destinations: list[Name]
    preferences: Preferences = Preferences()
    """Here each action has two names: its own last one, and the place."""

    def start(self, opening: Iterable[Name]) -> Name:
        """Return the opening's first name that is a place, which is empty if it has none."""
        starts = {place[0] for place in self.destinations}
        return next((name for name in opening if name and name[0] in starts), ())

    def after(self, place: Name, kind: int, names: Sequence[Name]) -> Name:
        """Return where an accepted action leaves an agent that was at `place`."""
        return names[-1] if kind == self.travel else place
