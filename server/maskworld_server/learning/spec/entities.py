"""Builds the catalog: merges the sites that show the same kind of record, and binds arguments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import ToolEpisode, ToolLog
from maskworld_envs.tools.entity import JOINED_KEY, Entity, is_key_like
from maskworld_envs.tools.naming import plural
from maskworld_envs.tools.spec.matching import timestamp
from maskworld_envs.tools.state import as_text
from maskworld_server.learning.spec.catalog import (
    EACH,
    KEY,
    VALUE,
    Catalog,
    Site,
    field_for,
    is_distinctive,
)
from maskworld_server.learning.spec.maps import map_site
from maskworld_server.learning.spec.paging import Paging
from maskworld_server.learning.spec.sites import SiteFinder, group_argument
from maskworld_server.learning.spec.writers import (
    before_any_write,
    find_writers,
    share_one_database,
)

_Rows = list[dict[str, Any]]

_MIN_SHARED_FIELDS = 0.75
"""A site may add a few fields of its own, such as a search's score, to an entity's records."""


def build_catalog(episodes: Sequence[ToolEpisode], tools: Mapping[str, ToolLog]) -> Catalog:
    writers = find_writers(episodes, tools)
    catalog = Catalog(writers, share_one_database(episodes, writers))
    uses: dict[str, set[str]] = defaultdict(set)
    for tool in tools.values():
        for call in tool.accepted:
            for value in filter(is_key_like, call.args.values()):
                uses[as_text(value)].add(tool.name)
    pristine = {call for episode in episodes for call in before_any_write(episode, writers)}
    rows = {
        site: [row for call in tool.accepted for row in site.rows(call)]
        for name, tool in tools.items()
        for site in SiteFinder(tool, name in writers, uses, pristine, catalog.is_shared).sites()
    }
    # The site with the most fields defines an entity, and narrower sites join it if they can.
    for site in sorted(rows, key=lambda site: _rank(site, rows[site], writers)):
        entities = catalog.entities.values()
        tool, is_listed = tools[site.tool], _lists_own_table(site, tools[site.tool], rows[site])
        entity = next((e for e in entities if _joins(site, rows[site], e, is_listed)), None)
        if entity or _may_define(site, rows[site], catalog):
            _add(catalog, tool, site, entity or _new_entity(site, _noun(site), catalog))
    for tool in (tool for name, tool in tools.items() if name not in writers):
        if tool.name in catalog.sites:
            _add_memberships(catalog, tool, rows)
        elif found := map_site(tool, catalog, pristine):
            _add_map(catalog, tool, found)
    # A bare list that no argument is named after, as of addresses, holds only some valid values.
    arguments = {name for tool in tools.values() for name in tool.properties}
    keyed = [e for e in catalog.entities.values() if e.key not in (JOINED_KEY, KEY)]
    keyed = [entity for entity in keyed if len(entity.fields) > 1 or entity.key in arguments]
    catalog.bindings = {name: _bindings(tool, keyed, catalog) for name, tool in tools.items()}
    return catalog


def _add(catalog: Catalog, tool: ToolLog, site: Site, entity: Entity) -> None:
    site.entity = entity
    catalog.sites.setdefault(tool.name, []).append(site)
    for call in tool.accepted:
        for record in site.records(call):
            entity.keys.add(record.key)
            entity.fields |= {name: {} for name in record}


def _add_map(catalog: Catalog, tool: ToolLog, site: Site) -> None:
    """Add a map. If a bare list shows its names, as for files, the two are one collection."""
    [argument] = site.key_fields
    names = {as_text(call.args[argument]) for call in tool.accepted}
    bare = (entity for entity in catalog.entities.values() if len(entity.fields) == 1)
    if entity := next((e for e in bare if 2 * len(names & e.keys) > len(names)), None):
        entity.key_fields, entity.fields = site.key_fields, {argument: {}}
        for listing in chain.from_iterable(catalog.sites.values()):
            if listing.entity is entity:
                listing.key_fields = site.key_fields
    noun = conventions.noun_of(tool.name)
    _add(catalog, tool, site, entity or _new_entity(site, noun, catalog))


def _add_memberships(catalog: Catalog, tool: ToolLog, rows: Mapping[Site, _Rows]) -> None:
    """Add a junction table if the read lists bare keys for a group that their records omit."""
    [listing, *others] = catalog.sites[tool.name]
    if others or listing.shape != "scalar":
        return
    entity, known = listing.entity, defaultdict[str, dict[str, Any]](dict)
    for site in (site for site in rows if getattr(site, "entity", None) is entity):
        for row in rows[site]:
            known[as_text(row.get(entity.key))] |= row
    members = [(c, r | known[r.key]) for c in tool.accepted for r in listing.records(c)]
    if (group := group_argument(tool, members)) and group != entity.noun:
        site = Site(tool.name, listing.path, "scalar", (entity.noun, group), {group: group})
        noun = f"{group.removesuffix('_id')}_{entity.noun}"
        _add(catalog, tool, site, _new_entity(site, noun, catalog))
        catalog.sites[tool.name].reverse()  # A search goes by the first site.
        catalog.membership_sites.append(site)


def _lists_own_table(site: Site, tool: ToolLog, rows: _Rows) -> bool:
    """Return whether the read lists a whole table, and not the records in some state or group."""
    takes_filters = tool.properties.keys() - Paging.among(tool.properties).arguments
    words = set(conventions.stems(tool.name))
    names_a_state = any(v is True or v in words for v in _constants(rows))
    return EACH in site.path and not takes_filters and not names_a_state


def _constants(rows: _Rows) -> list[str | bool]:
    """Return the texts and flags that are the same in every row."""
    values = ((name, v) for name, v in rows[0].items() if isinstance(v, str | bool))
    same = (value for name, value in values if all(row.get(name) == value for row in rows))
    return [value.lower() if isinstance(value, str) else value for value in same]


def _rank(site: Site, rows: _Rows, writers: set[str]) -> tuple[bool, float]:
    """Order sites by their number of fields, most first. Reads and single records win ties."""
    width = max(map(len, rows)) - len(site.from_args) / 2 - (EACH in site.path) / 10
    return site.tool in writers and width < 3, 0.25 * (site.tool in writers) - width


def _joins(site: Site, rows: _Rows, entity: Entity, lists_own_table: bool) -> bool:
    """Return whether the site shows the entity's records. If so, give the site the entity's key."""
    names = {name for row in rows for name in row}
    if entity.is_singleton or not site.key_fields:
        own = names - site.from_args.keys()
        if joins := bool(entity.is_singleton and own and own <= entity.fields.keys()):
            site.key_fields, site.from_args = (), {}
        return joins
    keys = {as_text(row.get(site.key_fields[0])) for row in rows}
    shares_keys = 2 * len(keys & entity.keys) >= len(keys)
    is_same_keys = shares_keys and any(map(is_distinctive, keys))
    if site.shape == "entry" or entity.key_fields[0] == KEY:
        return False
    if site.shape == "scalar":
        site.key_fields = entity.key_fields if is_same_keys else site.key_fields
        return is_same_keys

    if not (own := names - set(site.key_fields)) and len(names) > 2:
        return site.key_fields == entity.key_fields  # Neither has a key but all its fields.
    shares_fields = bool(own) and len(own & entity.fields.keys()) >= _MIN_SHARED_FIELDS * len(own)
    is_other_kind = _noun(site) != entity.noun and not keys & entity.keys
    lists_summaries = EACH in site.path and not site.from_args and names < entity.fields.keys()
    if is_other_kind and (lists_summaries or lists_own_table):
        return False  # A list of the entity's records would show some that are known.
    has_own_key = not site.from_args and site.key_fields == entity.key_fields
    is_same_kind = has_own_key and (is_same_keys or _noun(site) == entity.noun)
    if (shares_fields or is_same_kind) and set(entity.key_fields) <= names:
        site.key_fields = entity.key_fields
        site.from_args = {k: v for k, v in site.from_args.items() if k in entity.key_fields}
        return True
    is_keyed_by_argument = site.from_args and len(site.key_fields) == len(entity.key_fields) == 1
    if shares_fields and shares_keys and is_keyed_by_argument:
        site.key_fields, site.from_args = entity.key_fields, {entity.key: site.key_fields[0]}
        return True
    return False


def _may_define(site: Site, rows: _Rows, catalog: Catalog) -> bool:
    """Return whether the site may introduce a new entity.

    A read always may. A write may only if it shows an object with its own key, which is of a new
    kind or has more than two fields.
    """
    if site.tool not in catalog.writers:
        return True
    if not site.key_fields:
        return False
    is_new = all(_noun(site) != entity.noun for entity in catalog.entities.values())
    return site.shape == "object" and not site.from_args and (is_new or len(rows[0]) > 2)


def _noun(site: Site) -> str:
    """Name the site's records after their key, or else the field that holds them, or the tool."""
    key, named_steps = next(iter(site.key_fields), ""), [step for step in site.path if step != EACH]
    if conventions.is_credential(key):
        return "session"
    if len(conventions.stems(key)) > 1 and conventions.is_id_name(key):
        return "_".join(conventions.stems(key)[:-1])
    words = conventions.stems(named_steps[-1]) if named_steps else ()
    if words and words[-1] not in conventions.ENVELOPES:
        return "_".join(words)
    return conventions.noun_of(site.tool)


def _new_entity(site: Site, noun: str, catalog: Catalog) -> Entity:
    taken = {name for e in catalog.entities.values() for name in (e.collection, e.noun)}
    noun = conventions.identifier(noun, taken)
    if site.key_fields == (VALUE,):  # A bare list's items are called by their noun.
        site.key_fields = (noun,)
    name = conventions.identifier(plural(noun), taken | {noun})
    catalog.entities[name] = Entity(name, noun, site.key_fields)
    return catalog.entities[name]


def _bindings(tool: ToolLog, keyed: list[Entity], catalog: Catalog) -> dict[str, Entity]:
    """Find the arguments that are keys of a collection, by their values and by their names."""
    bound = {}
    for name in tool.properties:
        scores = {entity: _binding_score(tool, name, entity) for entity in keyed}
        best = max(scores, key=scores.__getitem__, default=None)
        is_assigned = best is catalog.assigned_map(tool)
        if best and scores[best] and not (is_assigned or _chooses_key(tool, name, best)):
            bound[name] = best
    return bound


def _binding_score(tool: ToolLog, name: str, entity: Entity) -> float:
    """Score the evidence that an argument is a key of this entity. 0 means that it is not."""
    given = [call.args[name] for call in tool.accepted if name in call.args]
    if not all(is_key_like(value) and timestamp(value) is None for value in given if value):
        return 0
    values = set(map(as_text, given))
    hits = len(values & entity.keys) / max(1, len(values))
    words = set(conventions.stems(name))
    if words == {"id"}:
        words |= set(conventions.stems(tool.name))
    is_id = conventions.is_id_name(name)
    is_same_name = name == entity.key != "id" and (is_id or hits > 0 or not values)
    is_named = is_same_name or (is_id and set(conventions.stems(entity.noun)) <= words)
    is_seen = hits >= 0.5 and any(map(is_distinctive, values))
    return hits + is_named if is_named or is_seen else 0


def _chooses_key(tool: ToolLog, name: str, entity: Entity) -> bool:
    """Return whether the tool creates such a record, under a key that its caller picks."""
    is_about_it = conventions.noun_of(tool.name) == entity.noun
    takes_old_ones = any(as_text(call.args.get(name)) in entity.keys for call in tool.accepted)
    is_added_to_a_group = takes_old_ones and "to" in conventions.stems(tool.name)
    is_created = tool.verb == "create" and is_about_it and not is_added_to_a_group
    return is_created and field_for(entity, name) is None
