"""Links each argument of a sentence to the entity that it most likely refers to."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from maskworld_envs.state.actions import Action, words
from maskworld_envs.state.entities import TextEntity, entities_in

_MAX_LINE_CHARS = 2000

Match = Literal["exact", "within", "partly"]


class EntityLink(NamedTuple):
    entity: TextEntity
    section: str
    match: Match
    """This says whether the argument is the entity's name, lies within its head, or overlaps it."""
    ambiguous: bool
    """This is true if another entity matches equally well."""


def link_entities(action: Action, sections: dict[str, str]) -> dict[str, EntityLink]:
    """Link each argument to the entity with the most words in common. Ties go to the earliest."""
    if action.template is None:
        return {}
    candidates, action_words = list(_entities(sections)), set(words(action.text)[1:])
    links = {}
    for key, argument in action.arguments.items():
        wanted, _, inside = (set(words(part)) for part in argument.partition(" containing "))
        ranked = [
            (
                (
                    len(wanted & head),
                    len(inside & set(words(entity.text))) if inside else 0,
                    set(words(entity.name)) <= wanted,
                    len(action_words & {*words(entity.line), section}),
                    len(wanted & set(words(entity.name))),
                ),
                section,
                entity,
                head,
            )
            for section, entity, head in candidates
            if any(not word.isdigit() for word in wanted & head)
        ]
        if not ranked:
            continue
        rank, section, entity, head = max(ranked, key=lambda entry: entry[0])
        ambiguous = any(
            other[0] == rank and other[2].line != entity.line and other[1] == section
            for other in ranked
        )
        match: Match
        if set(words(entity.name)) == wanted:
            match = "exact"
        else:
            match = "within" if wanted <= head else "partly"
        links[key] = EntityLink(entity, section, match, ambiguous)
    return links


def _entities(sections: dict[str, str]) -> Iterator[tuple[str, TextEntity, frozenset[str]]]:
    """Yield each entity in the state's text, with its section and the words of its head."""
    for section, text in sections.items():
        for line in text.split("\n"):
            names = set[frozenset[str]]()
            for entity, head in entities_in(line[:_MAX_LINE_CHARS]):
                # "The" may repeat words of an earlier entity. "A sink. In the sink is…" holds one
                # sink, and "a door to the hall" holds no hall.
                is_definite = entity.text.startswith("the ") and entity.text != entity.line
                if not (is_definite and any(head - {"the"} <= name for name in names)):
                    yield section, entity, head
                names.add(head)
