"""Finds the kind of action by which the agent travels, and counts what the logs accept where."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from maskworld_envs.learned.transcript.places import Places
from maskworld_envs.learned.transcript.preferences import MIN_KNOWN_USES, MIN_USES
from maskworld_envs.learned.transcript.tokenizer import Name
from maskworld_server.learning.transcript.preferences import Uses, count_preferences

MIN_BOUND_SHARE = 0.2
"""A world has places if this share of its actions is bound to them."""
MAX_COMPARED_EPISODES = 1000


def find_places(episodes: Sequence[Uses]) -> Places | None:
    """Return the places that bind the most actions, or None if no kind of action gives any."""
    sample = episodes[:: len(episodes) // MAX_COMPARED_EPISODES + 1]
    kinds = sorted({kind for episode in sample for kind, _ in episode.actions})
    candidates = (_travelling_by(kind, episodes) for kind in kinds)
    scored = [(_bound_share(places, sample), places) for places in candidates]
    share, best = max(scored, key=lambda pair: pair[0], default=(0, None))
    if best is None or share < MIN_BOUND_SHARE:
        return None
    placed = [episode._replace(actions=list(_placed(best, episode))) for episode in episodes]
    return best.model_copy(update={"preferences": count_preferences(placed)})


def _travelling_by(travel: int, episodes: Sequence[Uses]) -> Places:
    arrivals = Counter(
        names[-1] for episode in episodes for kind, names in episode.actions if kind == travel
    )
    common = (name for name, count in arrivals.items() if name and count >= MIN_KNOWN_USES)
    return Places(travel=travel, destinations=sorted(common))


def _placed(places: Places, episode: Uses) -> Iterator[tuple[int, tuple[Name, ...]]]:
    """Yield each action's kind, with its last name and the place where it was taken."""
    place = places.start(episode.opening)
    for kind, names in episode.actions:
        if place:
            yield kind, (names[-1], place)
        place = places.after(place, kind, names)


def _bound_share(places: Places, episodes: Sequence[Uses]) -> float:
    """Return how much more often an action is usual at its own place than at its episode's others.

    The others are the control. Without them, a sink and a toilet would seem bound to each other,
    only because they stand in one room.
    """
    placed = [set(_placed(places, episode)) for episode in episodes]
    counts = Counter(use for own in placed for use in own)
    gains = []
    for own in placed:
        visited = {place for _, (_, place) in own}
        for kind, (name, place) in own:
            if name != place and (others := visited - {place, name}):
                here = counts[kind, (name, place)] > MIN_USES  # One of these is its own.
                elsewhere = fmean(counts[kind, (name, other)] >= MIN_USES for other in others)
                gains.append(here - elsewhere)
    return sum(gains) / max(1, sum(len(set(episode.actions)) for episode in episodes))
