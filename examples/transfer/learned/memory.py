"""Turns an episode's text into the policy's input, which is a graph of the names seen so far.

A name has a bag of features, such as the words around it and what became of each action on it. Two
names share an edge if one of them begins a line that holds the other.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from language import Language, Mention, Segment, kind_of, words_of

EPISODE, END = 0, 1
"""These two nodes are not names. One stands for the whole episode, and one ends an action."""
COUNT_SCALE = 0.25
MAX_COUNT = 64


class Index(dict[Hashable, int]):
    """This numbers its keys from 1. Once it is frozen, every new key is 0."""

    frozen = False

    def __missing__(self, key: Hashable) -> int:
        return 0 if self.frozen else self.setdefault(key, len(self) + 1)


class Vocabulary(NamedTuple):
    language: Language
    features: Index
    relations: Index
    phrases: Index
    """These are the fixed words of actions, such as `go to`."""


class Graph(NamedTuple):
    size: int
    features: np.ndarray
    """Each row holds a node, a feature and a weight."""
    edges: np.ndarray
    """Each row holds the line's first node, another node, their relation and the other's count."""


class Memory:
    """This is what the policy has read and done in one episode."""

    def __init__(self, vocabulary: Vocabulary, opening: str) -> None:
        self._vocabulary, self._language = vocabulary, vocabulary.language
        self._new_kinds = self._language.new_kinds(opening)
        self.names = ["", "<end>"]
        self._nodes = {"": EPISODE}
        self._lasting: list[tuple[int, int, float]] = []
        self._recent: list[tuple[int, int, float]] = []
        self._edges: dict[tuple[int, int, int], int] = {}
        self._latest: dict[Hashable, int] = {}  # This maps each event to the last node that had it.
        self._steps = 0

        goal = opening.strip().splitlines()[-1]
        mentions = self._language.mentions(goal, self._new_kinds)[1]
        self._wanted = {mention.name: order for order, mention in enumerate(mentions)}
        self._add(self._lasting, END, "end")
        for name, order in self._wanted.items():
            self._add(self._lasting, EPISODE, ("wanted", order, name))
        for word in words_of(goal):
            if not any(word in name for name in self._wanted):
                self._add(self._lasting, EPISODE, ("goal", word))
        self._read(opening)

    def update(self, action: str, observation: str) -> None:
        self._steps += 1
        self._recent = []
        reply = self._read(observation)
        for segment in self._language.segments(action):
            if (node := self._nodes.get(segment.name)) is None:
                continue
            event = (action.split()[0], segment.words, reply)
            self._latest[event] = node
            self._add(self._lasting, node, ("did", event))
            self._add(self._lasting, node, ("amount", event), segment.count * COUNT_SCALE)
            self._add(self._recent, node, ("just did", event))
            self._add(self._recent, EPISODE, ("last step", event))

    def graph(self) -> Graph:
        rows = self._lasting + self._recent
        for event, node in self._latest.items():
            self._add(rows, node, ("latest", event))
        self._add(rows, EPISODE, "steps", self._steps / 25)
        edges = [(*edge, count) for edge, count in self._edges.items()]
        return Graph(
            len(self.names),
            np.array(sorted(rows), np.float32),
            np.array(edges, np.int32).reshape(-1, 4),
        )

    def encode(self, action: str) -> list[tuple[int, int, int]] | None:
        """Return each segment's node, phrase and count, or None if the policy cannot write it."""
        segments = self._language.segments(action)
        if any(s.name not in self._nodes or s.count > MAX_COUNT for s in segments):
            return None
        return [(self._nodes[s.name], self._vocabulary.phrases[s.words], s.count) for s in segments]

    def decode(self, choices: list[tuple[int, int, int]]) -> list[Segment]:
        phrases = ["", *self._vocabulary.phrases]
        return [Segment(phrases[words], count, self.names[node]) for node, words, count in choices]

    def _read(self, observation: str) -> str:
        """Remember an observation's names, and return the first words of its last line."""
        topic = ""
        for line in filter(str.strip, observation.splitlines()):
            topic, mentions = self._language.mentions(line, self._new_kinds)
            for mention in mentions:
                self._remember(mention, mentions[0], topic)
        return topic

    def _remember(self, mention: Mention, first: Mention, topic: str) -> None:
        node, role = self._node(mention.name), (mention.before, mention.after)
        self._add(self._lasting, node, ("seen", role))
        self._add(self._recent, node, ("just seen", role))
        relation = self._vocabulary.relations[topic, mention is first]
        self._edges.setdefault((self._node(first.name), node, relation), mention.count)

    def _node(self, name: str) -> int:
        if name not in self._nodes:
            node = self._nodes[name] = len(self.names)
            self.names.append(name)
            kind = kind_of(name)
            self._add(self._lasting, node, ("kind", kind))
            self._add(self._lasting, node, ("number", name.removeprefix(kind)))
            self._add(self._lasting, node, ("in the goal", self._wanted.get(kind)))
            self._link_by_ending(node)
        return self._nodes[name]

    def _link_by_ending(self, node: int) -> None:
        """Link a general name such as `planks` to each special one, such as `oak planks`."""
        relation = self._vocabulary.relations["ends with"]
        for other in range(node):
            for general, special in ((node, other), (other, node)):
                if self.names[special].endswith(f" {self.names[general]}"):
                    self._edges[general, special, relation] = 0

    def _add(self, rows: list, node: int, feature: Hashable, weight: float = 1.0) -> None:
        if weight:
            rows.append((node, self._vocabulary.features[feature], weight))
