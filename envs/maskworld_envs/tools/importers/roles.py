"""Guesses from a tool's name and arguments what it does, and to which kind of record."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from maskworld_envs.tools import naming
from maskworld_envs.tools.importers.definitions import Definition
from maskworld_envs.tools.importers.shapes import list_field
from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.verbs import VERBS, Effect

Noun = tuple[str, ...]
"""A noun is a tuple of singular words, such as `("pull", "request")`."""

_EFFECTS = {verb: meaning.effect for verb, meaning in VERBS.items() if meaning.is_sure}
_FILLER = naming.word_set("all a an the my or and details detail information contents")
_PREPOSITIONS = naming.word_set("by with for from to in on of as")
_BRANCH_ARGUMENTS = ("method", "action", "operation")
_NATURAL_KEYS = ("name", "title", "username", "slug", "email", "path", "sha", "ts", "key", "code")
_MIN_ABBREVIATION = 3


@dataclass(frozen=True)
class Role:
    """A role is what a tool does to one kind of record: `delete_pet` deletes a `pet`."""

    tool: Definition
    verb: str
    effect: Effect
    noun: Noun
    is_plural: bool
    modifiers: Noun = ()
    """These are the name's other words, such as `title` in `update_issue_title`."""
    branch: tuple[str, str] | None = None
    """This argument and value select the role, such as `("method", "create")`."""
    key_argument: str | None = None
    key_field: str = "id"

    @property
    def arguments(self) -> dict[str, Schema]:
        return {name: plain(schema) for name, schema in self.tool.input["properties"].items()}

    @property
    def required(self) -> list[str]:
        return list(self.tool.input.get("required", []))


def guess_roles(tools: Sequence[Definition]) -> list[Role]:
    """Return the tools' roles, leaving out those about nouns that need no stored records."""
    vendor = _vendor_prefix(tools)
    named = [role for tool in tools for role in _from_name(tool, vendor)]
    nouns = {role.noun for role in named if role.effect in ("create", "list", "delete")}
    stored = {role.noun for role in named if role.effect in ("create", "delete")}
    read = {role.noun for role in named if role.effect == "get"}
    resolved = [_with_known_noun(role, nouns, stored) for role in named]
    resolved = [_as_part_of(role, nouns | read) for role in resolved]
    keyed = [_with_key(role, nouns) for role in resolved]
    # A key's name, once one tool's description explains it, holds for the noun's other tools.
    keys = {(role.noun, role.key_argument): role.key_field for role in keyed if role.key_argument}
    roles = list(filter(None, (_if_workable(role, keys) for role in keyed)))
    return [role for role in roles if _has_state([r for r in roles if r.noun == role.noun])]


def field_named_by(
    argument: str, schema: Schema, noun: Noun, nouns: Collection[Noun]
) -> str | None:
    """Return the field by which the argument identifies a `noun`: `petId` gives a pet's `id`."""
    words = tuple(words_of(argument))
    if schema.get("type", "string") not in ("string", "integer", "number") or "enum" in schema:
        return None
    if _is_short_for(words, noun, nouns):
        is_id = schema.get("type") != "string" or re.search(r"\bID\b|\bid\b", _description(schema))
        return "id" if is_id else "name"
    if not _is_short_for(words[:-1], noun, nouns):
        return None
    if words[-1] in _NATURAL_KEYS:
        return words[-1]
    return {"number": "number"}.get(words[-1], "id") if naming.is_id(argument) else None


def _vendor_prefix(tools: Sequence[Definition]) -> str | None:
    """Return the word that starts every tool's name and is no verb, such as `github`."""
    first_words = {(words_of(tool.name) or [""])[0] for tool in tools}
    is_shared = len(first_words) == 1 and all(len(words_of(tool.name)) > 2 for tool in tools)
    return first_words.pop() if is_shared and not first_words & _EFFECTS.keys() else None


def _from_name(tool: Definition, vendor: str | None) -> Iterator[Role]:
    """Yield the role in the tool's name, or one for each verb in an argument such as `method`."""
    words = [word for word in words_of(tool.name) if word not in _FILLER and word != vendor]
    for argument in _BRANCH_ARGUMENTS:
        options = plain(tool.input["properties"].get(argument, {})).get("enum", [])
        verbs = [o for o in options if isinstance(o, str) and (words_of(o) or [""])[0] in _EFFECTS]
        if verbs and not tool.output and argument in tool.input.get("required", []):
            subject = [word for word in words if word not in _EFFECTS and word != "manage"]
            for option in verbs:
                role = _parse(tool, words_of(option)[:1] + (words_of(option)[1:] or subject))
                # Where writes to several nouns share a tool, their arguments cannot be told apart.
                if role and (len(words_of(option)) == 1 or role.effect in ("get", "list")):
                    modifiers = tuple(map(singular, subject))
                    yield replace(role, branch=(argument, option), modifiers=modifiers)
            return
    if role := _parse(tool, words):
        yield role


def _parse(tool: Definition, words: list[str]) -> Role | None:
    """Read `verb noun`, as in `create_pet`, or `noun verb`, as in `pets_create`."""
    positions = [index for index, word in enumerate(words) if word in _EFFECTS]
    if not positions:
        return None
    at = positions[0]
    if words[at + 1 :] in (["create"], ["get"], ["search"], ["update"], ["delete"]):
        at += 1  # The first is a noun, as in `book_search`.
    after = words[at + 1 :]
    if len(after) > 1 and after[0] in naming.UPDATE_VERBS | naming.CREATE_VERBS - {"book", "post"}:
        after = after[1:]  # Skip a second verb, as in `create_or_update_file`.
    end = next((index for index, word in enumerate(after) if word in _PREPOSITIONS), len(after))
    thing = after[:end] or words[:at]
    if not thing or not thing[0][0].isalpha():
        return None
    noun = tuple(map(_singular, thing))
    is_plural = bool(after[:end]) and noun[-1] != thing[-1] and after[end:] != ["by", "id"]
    effect = "list" if is_plural and _EFFECTS[words[at]] == "get" else _EFFECTS[words[at]]
    return Role(tool, words[at], effect, noun, is_plural)


def _singular(word: str) -> str:
    """Make a word singular. Unlike `singular`, this turns `wikis` into `wiki`."""
    return word[:-1] if re.search(r"[^sx]is$", word) else singular(word)


def _with_known_noun(role: Role, nouns: set[Noun], stored: set[Noun]) -> Role:
    """Reduce the role's noun to a known one: `update_issue_title` is about an issue."""
    noun = role.noun
    if role.branch and role.modifiers + noun in nouns:
        return replace(role, noun=role.modifiers + noun, modifiers=())
    flags = {flag for flag, _ in naming.STATE_VERBS.values()}
    if role.effect == "list" and noun not in stored and noun[1:] in stored:
        is_filtered = noun[0] in flags or noun[:1] in nouns
        return replace(role, noun=noun[1:], modifiers=noun[:1]) if is_filtered else role
    return _as_part_of(role, nouns)


def _as_part_of(role: Role, nouns: set[Noun]) -> Role:
    """Find the longest known noun within a change's noun, as `order` in `pending order address`."""
    noun = role.noun
    if noun in nouns or role.effect not in ("update", "switch"):
        return role
    for size in reversed(range(1, len(noun))):
        for start in (0, *reversed(range(1, len(noun) - size + 1))):
            if (known := noun[start : start + size]) in nouns:
                return replace(role, noun=known, modifiers=noun[:start] + noun[start + size :])
    return role


def _with_key(role: Role, nouns: set[Noun]) -> Role:
    """Find the argument that names the record. An id is preferred to a name."""
    candidates = []
    for name, schema in role.arguments.items():
        is_needed = name in role.required
        field = field_named_by(name, schema, role.noun, nouns)
        if field is None and schema.get("type", "string") in ("string", "integer", "number"):
            field = _unqualified_key(role, name, schema)
        is_payload = role.effect == "create" and name != "id" and not is_needed
        if field and not is_payload:
            is_other_noun = tuple(words_of(name)[:-1]) in nouns - {role.noun}
            rank = (is_other_noun, field not in ("id", "number"), not is_needed)
            candidates.append((rank, name, field))
    if not candidates or role.effect == "list":
        return role
    _, name, field = min(candidates, key=lambda candidate: candidate[0])
    return replace(role, key_argument=name, key_field=field)


def _unqualified_key(role: Role, name: str, schema: Schema) -> str | None:
    """Return the key field that an argument such as `uuid` gives without repeating the noun."""
    if name.lower() in ("id", "uuid", "sid", "gid"):
        return "id"
    if role.effect == "create":
        return None
    noun = " ".join(role.noun[-1:])
    if re.match(
        rf"(?:the )?(?:{noun} id\b|id of (?:the |an? )?{noun}\b)", _description(schema), re.I
    ):
        return "id"
    if name in _NATURAL_KEYS and name in role.required:
        return name
    ids = [other for other in role.arguments if naming.is_id(other) and not naming.is_secret(other)]
    is_only_id = ids == [name] and (name in role.required or role.branch)
    is_generic = words_of(name)[0] in ("resource", "record", "object") or len(role.required) == 1
    return "id" if is_only_id and is_generic else None


def _if_workable(role: Role, keys: dict[tuple[Noun, str], str]) -> Role | None:
    """Fill in a missing key from the noun's other tools, and drop a role that cannot work.

    A role cannot work if it has no key to find its record by, or if its reply has no room for a
    list.
    """
    if role.effect == "list":
        can_list = not role.tool.output or list_field(role.tool.output) is not None
        return role if can_list else None
    if role.key_argument or role.effect == "create":
        return role
    ids = [name for name in role.arguments if naming.is_id(name) and name in role.required]
    for name in role.arguments:
        if field := keys.get((role.noun, name)):
            if name in ids[:-1] and tuple(words_of(name)[:-1]) == role.noun[:-1]:
                # A `guild_id` is a guild member's scope here, and the last id is its key.
                return replace(role, key_argument=ids[-1], key_field="id")
            return replace(role, key_argument=name, key_field=field)
    return None


def _has_state(roles: list[Role]) -> bool:
    """Return whether a noun with these roles needs stored records.

    A lone `get_weather` or `search_web` must answer for anything, so it gets none.
    """
    if len({role.effect for role in roles}) > 1:
        return True
    if roles[0].effect == "create":
        return any(schema.get("type") == "string" for schema in roles[0].arguments.values())
    return any(role.verb == "list" for role in roles)


def _is_short_for(words: Noun, noun: Noun, nouns: Collection[Noun]) -> bool:
    """Return whether the words can stand for the noun.

    `alert` stands for a security alert, `repo` for a repository, and `pull` for a pull request.
    """
    if not words or (words != noun and words in nouns and noun[-len(words) :] != words):
        return False
    is_abbreviation = len(words) == 1 and len(words[0]) >= _MIN_ABBREVIATION
    return (
        noun[-len(words) :] == words
        or (is_abbreviation and len(noun) == 1 and noun[0].startswith(words[0]))
        or (len(noun) == 2 and noun[:1] == words and noun[1] == "request")
    )


def _description(schema: Schema) -> str:
    return str(schema.get("description", ""))
