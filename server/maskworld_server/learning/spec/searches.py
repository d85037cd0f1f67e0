"""Induces a search: a filter for each argument, an order, and a limit.

Filters are chosen by coordinate descent on the number of calls that they get wrong. A call's
matches are a bit mask over every version of every record.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.predicates import indexes_of, mask_of
from maskworld_server.learning.spec.catalog import EACH, VALUE, Site
from maskworld_server.learning.spec.filters import (
    EQUAL,
    Filter,
    fields_of,
    filter_by_name,
    filters_for,
    on_field,
)
from maskworld_server.learning.spec.paging import Paging, sort_field
from maskworld_server.learning.spec.program import Program, Step
from maskworld_server.learning.spec.terms import BoundCall

_MAX_CALLS = 400
_MAX_FILTERS = 24
_MAX_UNSOUND = 0.05
_MIN_RIGHT = 0.3
_MIN_FULL_PAGE_SHARE = 0.2
_MIN_FULL_PAGES = 10
"""If this many replies, and that share of them, have the greatest length, it is a limit."""
_MIN_PAGE_SIZE = 3
"""Searches often find one or two records without any limit."""
_MIN_KNOWN_KEYS = 1 / 3
"""Bare replies are an entity's keys if this share of them is known. Logs never show the others."""
_SAME_KIND_BONUS = 0.3

_Chosen = dict[str, Filter]


@dataclass
class Search:
    """An induced search: where its reply shows the results, and how they are ordered and cut."""

    site: Site
    order: list[tuple[str, str]]
    """The table's order must follow these pairs of keys, each with the earlier key first."""
    limit: int | None

    @property
    def finds_one(self) -> bool:
        return EACH not in self.site.path and self.site.shape != "entry"


@dataclass
class _Query:
    """One logged search, with masks of the records that it showed and could have shown."""

    args: dict[str, Any]
    shown: list[Record]
    shown_mask: int
    table_mask: int
    is_reordered: bool
    """This is true if the reply lists the records in another order than the table."""
    is_cut: bool = False
    """This is true if a limit or a page may have hidden some matches."""


def induce_search(program: Program) -> Search | None:
    """Induce the tool's search, or return None if it is not one.

    This defines two names in the program: `found` for all matches, and `shown` for those that the
    reply lists.
    """
    sites = program.catalog.sites.get(program.tool.name, [])
    site = next((s for s in sites if s.path.count(EACH) == 1 or s.shape == "entry"), None)
    if program.subjects and any(EACH not in s.path and s.shape == "object" for s in sites):
        return None
    site = site or _single_result(program, sites)
    return _Learner(program, site).learn() if site else None


def filter_clause(program: Program, argument: str, found: Filter) -> str:
    """Return the filter's source. An optional argument filters only when it is given."""
    if argument in program.tool.required:
        return f"({found.source})" if found.kind == "any field" else found.source
    source = argument_source(argument)
    is_text = program.tool.properties[argument].get("type") in ("string", "array")
    return f"({f'not {source}' if is_text else f'{source} == null'} or {found.source})"


def is_given(value: Any) -> bool:
    return value not in (None, "", [])


def _single_result(program: Program, sites: list[Site]) -> Site | None:
    """Return the site of a tool that finds one record, or its key, by non-key fields."""
    if program.subjects or any(site.entity.is_singleton for site in sites):
        return None
    if sites:
        return sites[0] if EACH not in sites[0].path and not sites[0].from_args else None
    replies = {as_text(example.call.reply) for example in program.accepted}
    for entity in program.catalog.entities.values():
        if len(replies) > 1 and len(replies & entity.keys) > _MIN_KNOWN_KEYS * len(replies):
            site = Site(program.tool.name, (), "scalar", entity.key_fields)
            site.entity = entity
            return site
    return None


class _Learner:
    def __init__(self, program: Program, site: Site) -> None:
        self._program, self._site, self._entity = program, site, site.entity
        self._records: list[Record] = []
        self._bits: dict[int, int] = {}
        self._table_masks: dict[int, int] = {}
        self._matches: dict[tuple[Filter, str], tuple[int, int]] = {}
        self._unknown_masks: dict[Filter, int] = {}
        unique = {(e.call.signature, e.call.text): e for e in program.accepted}
        self._queries = [self._query(example) for example in list(unique.values())[:_MAX_CALLS]]
        self._shown = [record for query in self._queries for record in query.shown]
        self._paging = Paging.among(program.tool.properties)
        self._first_page = self._paging.first_page(query.args for query in self._queries)
        # These arguments are part of the records' key, so they filter even when they are absent.
        self._scope = site.from_args if len(site.key_fields) > 1 else {}

    def learn(self) -> Search | None:
        if not self._shown:
            return None
        longest = max(len(query.shown) for query in self._queries)
        for query in self._queries:
            query.is_cut = len(query.shown) == longest or self._is_paged(query)
        where = self._exclude_partial_records()
        chosen = self._choose_filters(self._options())
        if self._cost(chosen)[0] > (1 - _MIN_RIGHT) * len(self._queries):
            return None
        hidden = [(q, self._found(q, chosen) & ~q.shown_mask) for q in self._queries if q.is_cut]
        for argument, found in (chosen | self._guesses(chosen)).items():
            is_scope = argument in self._scope
            where.append(
                found.source if is_scope else filter_clause(self._program, argument, found)
            )

        step: Step = {"find": self._entity.collection, "where": " and ".join(where)}
        pairs = [pair for query in self._queries for pair in pairwise(query.shown)]
        is_needed = any(query.is_reordered for query in self._queries)
        step |= {"sort": sort_field(pairs, self._entity.key, is_needed=is_needed), "as": "found"}
        self._program.definitions["found"] = {key: value for key, value in step.items() if value}
        limit = self._limit(hidden)
        cut = self._paging.slice_source(limit, self._first_page)
        self._program.definitions["shown"] = {"let": {"shown": f"found{cut}"}}
        return Search(self._site, list(self._order(hidden, step["sort"])), limit)

    def _query(self, example: BoundCall) -> _Query:
        table = example.tables[self._entity.collection]
        if id(table) not in self._table_masks:
            for record in table.values():
                if id(record) not in self._bits:
                    self._bits[id(record)] = 1 << len(self._records)
                    self._records.append(record)
            self._table_masks[id(table)] = sum(self._bits[id(r)] for r in table.values())
        listed = [table.get(record.key) for record in self._site.records(example.call)]
        # A bare key shows nothing to filter by, unless the records are only names.
        shown = [
            r for r in listed if r and (len(r) > 1 or self._entity.fields.keys() <= {*r, VALUE})
        ]
        mask = sum({self._bits[id(record)] for record in shown})
        keys = [record.key for record in shown]
        is_reordered = keys != list(filter(set(keys).__contains__, table))
        table_mask = self._table_masks[id(table)]
        return _Query(example.names["args"], shown, mask, table_mask, is_reordered)

    def _is_paged(self, query: _Query) -> bool:
        is_full = query.args.get(self._paging.size or "") == len(query.shown)
        return is_full or not self._paging.is_first_page(query.args, self._first_page)

    def _keep(self, mask: int) -> None:
        """Remove the records outside `mask` from every query's candidates."""
        for query in self._queries:
            query.table_mask &= mask

    def _exclude_partial_records(self) -> list[str]:
        """Return clauses such as `'title' in it`, which exclude the records shown only in part."""
        call = next(c for c in self._program.tool.accepted if self._site.rows(c))
        listed = [name for name in self._site.rows(call)[0] if all(name in r for r in self._shown)]
        partial = [record for record in self._records if not record.keys() >= set(listed)]
        clauses = []
        while partial:
            name = max(listed, key=lambda name: sum(name not in record for record in partial))
            partial = [record for record in partial if name in record]
            clauses.append(f"{name!r} in it")
            self._keep(mask_of(name in record for record in self._records))
        return clauses

    def _options(self) -> dict[str, list[Filter]]:
        """Return, for each argument, the filters that accept what the replies show."""
        fields, options = fields_of(self._shown[:_MAX_CALLS]), {}
        for argument, schema in self._program.tool.properties.items():
            queries = [q for q in self._queries if is_given(q.args.get(argument)) and q.shown]
            if argument in self._scope:
                options[argument] = [on_field(EQUAL, (argument,), argument)]
            elif queries and argument not in self._paging.arguments:
                about = str(schema.get("description", ""))
                sample, lists = queries[0].args[argument], EACH in self._site.path
                filters = filters_for(argument, sample, fields, about, lists=lists)
                sound = [found for found in filters if _is_sound(found, argument, queries)]
                options[argument] = sound[:_MAX_FILTERS]
        return options

    def _choose_filters(self, options: dict[str, list[Filter]]) -> _Chosen:
        """Choose each argument's filter by coordinate descent.

        Where the logs cannot tell two filters apart, the kind that other arguments use is
        preferred.
        """
        chosen = {argument: filters[0] for argument, filters in options.items() if filters}
        for _ in range(2):
            for argument in chosen:
                kinds = {f.kind for a, f in chosen.items() if a != argument} - {EQUAL.kind}
                chosen[argument] = self._best_filter(chosen, argument, options[argument], kinds)
        return chosen

    def _best_filter(
        self, chosen: _Chosen, argument: str, options: list[Filter], kinds: set[str]
    ) -> Filter:
        """Return the cheapest of the filters that err least, given those of the other arguments."""

        def price(found: Filter) -> float:
            is_usual = found.kind in kinds and "bound" not in found.kind
            return found.cost - _SAME_KIND_BONUS * is_usual

        errors = {}
        for found in sorted(options, key=price):
            errors[found] = self._cost(chosen | {argument: found})
            if errors[found] == (0, 0):
                break
        return min(errors, key=errors.__getitem__)

    def _found(self, query: _Query, chosen: _Chosen) -> int:
        """Return the mask of the records that pass the chosen filters. Tests are memoised."""
        mask = query.table_mask
        for argument, found in chosen.items():
            if is_given(value := query.args.get(argument)) or argument in self._scope:
                key = (found, as_text(value))
                tested, passed = self._matches.get(key, (0, 0))
                if untested := indexes_of(mask & ~tested):
                    passed |= sum(1 << i for i in untested if found.test(self._records[i], value))
                    self._matches[key] = (tested | mask, passed)
                mask &= passed | (query.shown_mask & self._unknown(found))
        return mask

    def _unknown(self, found: Filter) -> int:
        """Return the mask of the records in which the logs do not show the filter's field."""
        if found not in self._unknown_masks:
            self._unknown_masks[found] = mask_of(map(found.is_unknown, self._records))
        return self._unknown_masks[found]

    def _cost(self, chosen: _Chosen) -> tuple[int, int]:
        """Count the wrong calls, and then the wrong records, which break ties."""
        calls = records = 0
        for query in self._queries:
            wrong = self._found(query, chosen) ^ query.shown_mask
            wrong &= query.shown_mask if query.is_cut else wrong
            calls += bool(wrong)
            records += wrong.bit_count()
        return calls, records

    def _guesses(self, chosen: _Chosen) -> _Chosen:
        """Guess a filter by name for each argument whose use no reply shows."""
        guesses, notes = {}, self._program.notes
        kinds = [found.kind for found in chosen.values()]
        usual_kind = max(kinds, key=kinds.count, default=EQUAL.kind)
        for argument in self._program.plain_arguments:
            if argument in chosen or argument in self._paging.arguments:
                continue
            is_used = any(is_given(q.args.get(argument)) and q.shown for q in self._queries)
            found = filter_by_name(argument, fields_of(self._shown[:1]), usual_kind)
            if found and not is_used:
                guesses[argument] = found
                notes.guesses.append(f"`{argument}` filters by the field of that name")
            else:
                (notes.gaps if is_used else notes.guesses).append(f"`{argument}` has no effect")
        return guesses

    def _limit(self, hidden: list[tuple[_Query, int]]) -> int | None:
        """Infer the default number of results, from the longest reply or the tool's description.

        `hidden` pairs each query that may have been cut with the matches that it did not show.
        """
        sizes = Counter(
            len(query.shown)
            for query in self._queries
            if query.shown and self._paging.size not in query.args
        )
        longest = max(sizes, default=0)
        has_cut = any(mask and len(query.shown) == longest for query, mask in hidden)
        enough = max(_MIN_FULL_PAGES, _MIN_FULL_PAGE_SHARE * sizes.total())
        is_common = sizes[longest] >= enough and longest >= _MIN_PAGE_SIZE
        if self._site.shape == "entry":
            return None
        if longest and (has_cut or is_common):
            return longest
        stated = conventions.STATED_LIMIT.search(self._program.tool.description)
        return int(stated[1]) if stated and int(stated[1]) >= longest else None

    def _order(
        self, hidden: list[tuple[_Query, int]], sort: str | None
    ) -> Iterator[tuple[str, str]]:
        """Yield the pairs of keys that the table must keep in order, where `sort` ties.

        Besides neighbours in a reply, a match that the limit cut off follows the last one shown.
        """
        pairs = [pair for query in self._queries for pair in pairwise(query.shown)]
        for query, mask in hidden:
            if query.shown and self._paging.is_first_page(query.args, self._first_page):
                pairs += [(query.shown[-1], self._records[index]) for index in indexes_of(mask)]
        field = (sort or "").lstrip("-")
        return ((a.key, b.key) for a, b in pairs if a.get(field) == b.get(field))


def _is_sound(found: Filter, argument: str, queries: list[_Query]) -> bool:
    """Return whether the filter accepts the shown records in nearly every query.

    Most of those records must also show the field that it tests.
    """
    allowed = int(_MAX_UNSOUND * len(queries))
    for query in queries:
        allowed -= not all(found.may_pass(record, query.args[argument]) for record in query.shown)
        if allowed < 0:
            return False
    shown = [record for query in queries for record in query.shown]
    return 2 * sum(map(found.is_unknown, shown)) < len(shown)
