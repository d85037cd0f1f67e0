"""Gives a write whose effect the logs do not show a journal: a collection of its calls.

A goal can then require such a call, and a needless call counts as an unwanted change.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import ToolEpisode, parse_reply
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_server.learning.spec.catalog import Catalog
from maskworld_server.learning.spec.program import Program, Step, sources_in

_MIN_OPTIONAL_TASKS = 2


def journal_step(program: Program) -> Step | None:
    """Return the step that records a call, or None if the tool's effects are all explained.

    They are not if some argument reaches no record, since any value for it would then do.
    """
    arguments = [name for name in program.tool.properties if not conventions.is_credential(name)]
    if program.effects and not program.has_hidden_effect and _stores_every(program, arguments):
        return None
    program.notes.is_effect_guessed |= not program.effects
    name = program.fresh_name(f"{program.tool.name}_calls")
    program.notes.guesses.append(f"its calls are kept in `{name}`, in place of a hidden effect")
    return {"create": name, "values": {name: argument_source(name) for name in arguments}}


def _stores_every(program: Program, arguments: list[str]) -> bool:
    """Return whether the effects use each of the arguments, or else `args` as a whole."""
    steps = program.with_definitions(program.effects)
    text = " ".join(source for step in steps for source in sources_in(step))
    uses = (re.escape(argument_source(name)) + r"(?!\w)" for name in arguments)
    return bool(re.search(r"\bargs(?![\w.\[])", text)) or all(re.search(use, text) for use in uses)


def harmless_tools(episodes: Sequence[ToolEpisode], catalog: Catalog) -> set[str]:
    """Return the writes that are mostly optional: a task is won both with and without them."""
    winners = defaultdict(list)
    for episode in episodes:
        if truth := episode.trace.ground_truth:
            calls = (parse_reply(action)[0] for action in truth.actions)
            winners[episode.task].append({c.get("name") for c in calls if isinstance(c, dict)})
        if (episode.trace.reward or 0) > 0:
            winners[episode.task].append({c.tool for c in episode.calls if catalog.is_write(c)})
    optional, needed = Counter[object](), Counter[object]()
    for used in winners.values():
        always = set.intersection(*used)
        optional.update(set.union(*used) - always)
        needed.update(always if len(used) > 1 else ())
    harmless = (t for t in catalog.writers if optional[t] > needed[t])
    return {tool for tool in harmless if optional[tool] >= _MIN_OPTIONAL_TASKS}
