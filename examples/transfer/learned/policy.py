"""Defines the policy: a graph network over an episode's names, with a pointer decoder.

It writes an action one segment at a time. It points at a name, and then chooses the words and the
count that go before it. Nothing tells it which actions are admissible.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn import functional

from memory import COUNT_SCALE, END, MAX_COUNT, Graph, Vocabulary

WIDTH = 48
LAYERS = 3
MAX_SEGMENTS = 6
IMPOSSIBLE = -1e9

Action = list[tuple[int, int, int]]
"""An action lists the node, the phrase and the count of each of its segments."""


class Batch:
    """This joins several graphs into one, by numbering their nodes in a row."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        sizes = np.array([graph.size for graph in graphs])
        firsts = sizes.cumsum() - sizes
        features = np.concatenate([graph.features for graph in graphs])
        bearers = features[:, 0] + firsts.repeat([len(graph.features) for graph in graphs])
        edges = np.concatenate([graph.edges for graph in graphs]).astype(np.int64)
        edges[:, :2] += firsts.repeat([len(graph.edges) for graph in graphs])[:, None]

        self.first = torch.from_numpy(firsts)
        self.owner = torch.arange(len(graphs)).repeat_interleave(torch.from_numpy(sizes))
        self.rank = torch.arange(len(self.owner)) - self.first[self.owner]
        self.features = torch.from_numpy(features[:, 1].astype(np.int64))
        self.weights = torch.from_numpy(features[:, 2].copy())
        self.offsets = torch.from_numpy(bearers.searchsorted(np.arange(sizes.sum())))
        self.heads, self.tails, self.relations, counts = torch.from_numpy(edges.T.copy())
        self.counts = counts.clamp(max=MAX_COUNT)

    def padded(self, values: Tensor, filler: float) -> Tensor:
        """Lay out a value for each node as `[graphs, nodes, ...]`."""
        shape = (len(self.first), int(self.rank.max()) + 1, *values.shape[1:])
        return values.new_full(shape, filler).index_put((self.owner, self.rank), values)


class Encoded(NamedTuple):
    batch: Batch
    nodes: Tensor
    summary: Tensor


class Decision(NamedTuple):
    actions: list[Action]
    log_probability: Tensor
    entropy: Tensor
    value: Tensor


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, outputs))


def embedding(count: int, width: int = WIDTH) -> nn.Embedding:
    table = nn.Embedding(count + 1, width)
    nn.init.normal_(table.weight, std=0.2)
    return table


class MessagePassing(nn.Module):
    """Each node hears from its neighbours, and from a summary of its whole graph."""

    def __init__(self, relations: int) -> None:
        super().__init__()
        self.relations = embedding(relations, 4 * WIDTH)
        self.send, self.update = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.summarise, self.broadcast = mlp(2 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, batch: Batch, nodes: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        strongest = batch.padded(nodes, IMPOSSIBLE).max(1).values
        summary = summary + self.summarise(torch.cat((summary, strongest), 1))
        bias, slope = self.relations(batch.relations).chunk(2, 1)
        down, up = torch.addcmul(bias, slope, batch.counts[:, None] * COUNT_SCALE).chunk(2, 1)
        sent = self.send(nodes)
        heard = sent + self.broadcast(summary).index_select(0, batch.owner)
        heard = heard.index_add(0, batch.tails, (sent.index_select(0, batch.heads) + down).relu())
        heard = heard.index_add(0, batch.heads, (sent.index_select(0, batch.tails) + up).relu())
        return self.norm(nodes + self.update(heard.relu())), summary


class Policy(nn.Module):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        relations, phrases = len(vocabulary.relations), len(vocabulary.phrases)
        self.features = embedding(len(vocabulary.features))
        self.layers = nn.ModuleList(MessagePassing(relations) for _ in range(LAYERS))
        self.critic = mlp(WIDTH, 1)

        self.key, self.query = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.pointer = nn.Linear(WIDTH, 1)
        self.link, self.used = embedding(relations), nn.Parameter(torch.zeros(WIDTH))
        self.phrase_head, self.phrase = mlp(2 * WIDTH, phrases + 1), embedding(phrases)
        self.count_head, self.copy_head = mlp(2 * WIDTH, MAX_COUNT + 1), mlp(2 * WIDTH, 3)
        self.advance = nn.GRUCell(WIDTH, WIDTH)

    def forward(
        self, graphs: Sequence[Graph], given: Sequence[Action] | None = None, temperature: float = 1
    ) -> Decision:
        """Score the `given` actions, or else sample one for each graph."""
        batch, nodes, summary = self.encode(graphs)
        chooser = Chooser(len(graphs), given, temperature)
        self._decode(batch, nodes, summary, chooser)
        value = self.critic(summary)[:, 0]
        return Decision(chooser.actions(), chooser.log_probability, chooser.entropy, value)

    def encode(self, graphs: Sequence[Graph]) -> Encoded:
        batch = Batch(graphs)
        nodes = functional.embedding_bag(
            batch.features,
            self.features.weight,
            batch.offsets,
            mode="sum",
            per_sample_weights=batch.weights,
        )
        summary = nodes[batch.first]
        for layer in self.layers:
            nodes, summary = layer(batch, nodes, summary)
        return Encoded(batch, nodes, summary)

    def _decode(self, batch: Batch, nodes: Tensor, summary: Tensor, chooser: "Chooser") -> None:
        keys, state, head = self.key(nodes), summary.tanh(), None
        for _ in range(MAX_SEGMENTS):
            hidden = keys + self.query(state).index_select(0, batch.owner)
            logits = batch.padded(self.pointer(hidden.relu())[:, 0], IMPOSSIBLE)
            if head is None:
                logits[:, END] = IMPOSSIBLE
            node = batch.first + chooser.choose_node(logits)
            if not chooser.is_open.any():
                return
            if head is None:  # Later names are often in a line that the first one began.
                head = node
                from_head = batch.heads == head[batch.owner[batch.heads]]
                links = self.link(batch.relations[from_head])
                keys = keys.index_add(0, batch.tails[from_head], links)
            keys = keys.index_add(0, node, self.used.expand(len(node), -1))

            phrase = chooser.choose(self.phrase_head(torch.cat((state, nodes[node]), 1)))
            segment = nodes[node] + self.phrase(phrase)
            context = torch.cat((state, segment), 1)
            shown = self._shown_counts(batch, node, from_head)
            copying = (self.copy_head(context)[:, :, None] * shown).sum(1)
            chooser.choose(self.count_head(context) + copying)
            state = self.advance(segment, state)

    @staticmethod
    def _shown_counts(batch: Batch, node: Tensor, from_head: Tensor) -> Tensor:
        """Mark the name's counts in other lines and in the first name's, and all of the latter."""
        owner = batch.owner[batch.tails]
        about = batch.tails == node[owner]
        shown = torch.zeros(len(node), 3, MAX_COUNT + 1)
        shown[owner[about], from_head[about].long(), batch.counts[about]] = 1
        shown[owner[from_head], 2, batch.counts[from_head]] = 1
        return shown


class Chooser:
    """This makes a batch's choices in turn, or follows given ones, and sums their probabilities."""

    def __init__(self, size: int, given: Sequence[Action] | None, temperature: float) -> None:
        self._temperature, self._made = temperature, []
        self._given = None
        if given:
            ends = [(END, 0, 0)] * MAX_SEGMENTS
            padded = [(action + ends)[:MAX_SEGMENTS] for action in given]
            self._given = torch.tensor(padded).flatten(1)
        self.is_open = torch.ones(size, dtype=torch.bool)
        self.log_probability, self.entropy = torch.zeros(size), torch.zeros(size)

    def choose(self, logits: Tensor) -> Tensor:
        options = Categorical(logits=logits / self._temperature, validate_args=False)
        choice = options.sample() if self._given is None else self._given[:, len(self._made)]
        self.log_probability = self.log_probability + options.log_prob(choice) * self.is_open
        self.entropy = self.entropy + options.entropy() * self.is_open
        self._made.append(choice)
        return choice

    def choose_node(self, logits: Tensor) -> Tensor:
        node = self.choose(logits)
        self.is_open = self.is_open & (node != END)
        return node

    def actions(self) -> list[Action]:
        actions = []
        for row in torch.stack(self._made, 1).tolist():
            length = [*row[::3], END].index(END)
            actions.append(list(zip(row[::3][:length], row[1::3], row[2::3], strict=False)))
        return actions
