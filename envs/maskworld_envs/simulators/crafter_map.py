"""Finds paths across Crafter's map."""

import heapq
from collections.abc import Callable, Container
from typing import Any

Place = tuple[int, int]

MOVES = {"move_left": (-1, 0), "move_right": (1, 0), "move_up": (0, -1), "move_down": (0, 1)}
_WALKABLE = ("grass", "path", "sand")
_ROCK = ("stone", "coal", "iron", "diamond", "edge")
_MAX_SHELTER_SIZE = 3


class Map:
    """The game's map as the scripted player sees it. `body` is Crafter's own player object."""

    def __init__(self, world: Any, body: Any) -> None:
        self._world, self._body = world, body

    @property
    def place(self) -> Place:
        return int(self._body.pos[0]), int(self._body.pos[1])

    @property
    def ahead(self) -> Place:
        return _moved(self.place, self._body.facing)

    @property
    def facing(self) -> str:
        return self.seen(self.ahead)

    @property
    def nearby(self) -> list[str]:
        return sorted(filter(None, self._world.nearby(self._body.pos, 1)[0]))

    def seen(self, place: Place) -> str:
        """Name the creature or object at a place, or else its material."""
        material, thing = self._world[place]
        return (
            type(thing).__name__.lower() if thing not in (None, self._body) else material or "edge"
        )

    def safe_moves(self) -> list[str]:
        return [move for move, way in MOVES.items() if self.seen(_moved(self.place, way)) != "lava"]

    def towards(
        self, is_goal: Callable[[Place], bool], within: int = 10**6, through: Container[str] = ()
    ) -> str | None:
        """Return the first action of a short path to face a goal, by uniform-cost search.

        The path may dig `through` these materials, and must cost less than `within`.
        """
        queue: list[tuple[int, Place, str | None]] = [(0, self.place, None)]
        reached = {self.place}
        while queue and queue[0][0] < within:
            cost, place, first = heapq.heappop(queue)
            for move, way in MOVES.items():
                if (there := _moved(place, way)) in reached:
                    continue
                if is_goal(there):
                    return first or move
                seen = self.seen(there)
                if (walkable := seen in _WALKABLE) or seen in through:
                    reached.add(there)
                    step = first or ("do" if not walkable and there == self.ahead else move)
                    heapq.heappush(queue, (cost + (1 if walkable else 3), there, step))
        return None

    def into_shelter(self, through: Container[str]) -> str | None:
        """Return the next action to dig a dead end and wall it up, or `noop` once that is done."""
        if self._is_shut_in(self.place, self.place):
            return "noop"
        if self.facing in _WALKABLE and self._is_shut_in(self.place, self.ahead):
            return "place_stone"
        for move, way in MOVES.items():
            there = _moved(self.place, way)
            if self.seen(there) in _WALKABLE and self._is_shut_in(there, _moved(there, way)):
                return move
        beside = (_moved(self.ahead, way) for way in MOVES.values())
        if all(self.seen(there) in _ROCK for there in beside if there != self.place):
            onwards = next(m for m, way in MOVES.items() if way == tuple(self._body.facing))
            if self.facing in through or self.facing in _WALKABLE:
                return "do" if self.facing in through else onwards
        return self.towards(self._is_deep, 40, through)

    def _is_deep(self, place: Place) -> bool:
        """Return whether the place and its four neighbours are all rock."""
        around = (_moved(place, way) for way in ((0, 0), *MOVES.values()))
        return all(self.seen(there) in _ROCK for there in around)

    def _is_shut_in(self, start: Place, wall: Place) -> bool:
        """Return whether a wall at `wall` would enclose `start` in a small room, by flood fill."""
        room = [start]
        for place in room:
            around = (_moved(place, way) for way in MOVES.values())
            room += [p for p in around if p not in (*room, wall) and self.seen(p) not in _ROCK]
            if len(room) > _MAX_SHELTER_SIZE:
                return False
        return True


def _moved(place: Place, way: Any) -> Place:
    return place[0] + int(way[0]), place[1] + int(way[1])
