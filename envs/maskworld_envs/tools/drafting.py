"""Drafts a spec from tool definitions, guessing records and effects from the tools' names."""

import keyword
from typing import Any, NamedTuple

import yaml

from maskworld_envs.tools.formats import Definition
from maskworld_envs.tools.invention import singular, words_of
from maskworld_envs.tools.schemas import Schema, plain

_EFFECTS = {
    **dict.fromkeys(("create", "add", "new", "post", "place", "insert", "register"), "create"),
    **dict.fromkeys(("get", "read", "show", "fetch", "retrieve", "view", "describe"), "get"),
    **dict.fromkeys(("list", "search", "find", "query"), "list"),
    **dict.fromkeys(("update", "edit", "modify", "set", "patch", "rename"), "update"),
    **dict.fromkeys(("delete", "remove"), "delete"),
}
_FILLER = {"all", "a", "the", "details", "detail", "info", "information"}
_QUERIES = ("query", "q", "search", "keyword")
_PAGE_SIZES = ("page_size", "per_page", "pageSize", "limit")
_MOST_TASKS = 5

_HEADER = """\
# A draft: it runs as it is. Effects were guessed from the tools' names, so read them over.
# A tool with no steps changes nothing, and its reply is invented once for each distinct call.
# `maskworld world check` tests this file, and docs/world-specs.md explains the format.
"""


class _Role(NamedTuple):
    effect: str
    noun: str
    key_argument: str | None


def draft_spec(name: str, definitions: list[Definition]) -> dict[str, Any]:
    roles = {tool.name: role for tool in definitions if (role := _role(tool))}
    # A noun becomes a collection if some tool writes it, and another finds it again.
    nouns = [
        noun
        for noun in dict.fromkeys(role.noun for role in roles.values())
        for effects in [{role.effect for role in roles.values() if role.noun == noun}]
        if len(effects) > 1 and effects - {"get", "list"}
    ]
    roles = {tool: role for tool, role in roles.items() if role.noun in nouns}

    tools: dict[str, Any] = {}
    for tool in definitions:
        tools[tool.name] = {"description": tool.description, "input": tool.input}
        tools[tool.name] |= {"output": tool.output} if tool.output else {}
        tools[tool.name] |= _effect(tool, roles[tool.name]) if tool.name in roles else {}
    harmless = [t for t in definitions if t.name not in roles or roles[t.name].effect == "create"]
    harmless.sort(key=lambda tool: tool.name not in roles)
    return {
        "version": 1,
        "name": name,
        "collections": {
            _collection(noun): _describe(noun, [t for t in definitions if t.name in roles], roles)
            for noun in nouns
        },
        "tools": tools,
        "tasks": {f"use_{t.name}": _task(t, roles.get(t.name)) for t in harmless[:_MOST_TASKS]},
    }


def as_yaml(spec: dict[str, Any]) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    options: dict[str, Any] = {
        "sort_keys": False,
        "allow_unicode": True,
        "default_flow_style": None,
    }
    return _HEADER + str(yaml.dump(spec, Dumper=Dumper, width=100, **options))


def _role(tool: Definition) -> _Role | None:
    words = [word for word in words_of(tool.name) if word not in _FILLER]
    words = words[: words.index("by")] if "by" in words else words
    if not (verbs := [word for word in words if word in _EFFECTS]) or len(words) < 2:
        return None
    at = words.index(verbs[0])
    effect, thing = _EFFECTS[verbs[0]], words[at + 1 :] or words[:at]  # Also `pets_create`.
    noun = "_".join(map(singular, thing))
    if not noun[0].isalpha():
        return None
    arguments = tool.input["properties"]
    keys = (name for name in arguments if words_of(name) in (["id"], [*noun.split("_"), "id"]))
    key = next(keys, None)
    if effect == "get" and not key and singular(thing[-1]) != thing[-1]:
        effect = "list"
    if effect == "list":
        return (
            _Role(effect, noun, key)
            if not tool.output or _list_field(tool.output) is not None
            else None
        )
    return _Role(effect, noun, key) if key or effect == "create" else None


def _collection(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    plural = noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")
    return f"{plural}_" if plural in ("args", "calls") or keyword.iskeyword(plural) else plural


def _describe(noun: str, tools: list[Definition], roles: dict[str, _Role]) -> dict[str, Any]:
    key_types = {
        plain(tool.input["properties"][role.key_argument]).get("type")
        for tool in tools
        if (role := roles[tool.name]).noun == noun and role.key_argument
    }
    textual = {"id_format": f"{noun}_{{n}}"} if "string" in key_types else {}
    return {"noun": noun.replace("_", " "), "open": True} | textual


def _argument(name: str) -> str:
    return (
        f"args.{name}" if name.isidentifier() and not keyword.iskeyword(name) else f"args[{name!r}]"
    )


def _effect(tool: Definition, role: _Role) -> dict[str, Any]:
    collection, key = _collection(role.noun), role.key_argument
    if role.effect == "list":
        return _listing(tool, collection)
    fields = f"{{k: args[k] for k in args if k != {key!r}}}" if key else "args"
    if role.effect == "create":
        values = f"{{**{fields}, 'id': {_argument(key)}}}" if key else fields
        return {"steps": [{"create": collection, "values": values, "as": "record"}]} | _reply(
            tool, role
        )
    steps: list[dict[str, Any]] = [{"get": collection, "key": _argument(key or ""), "as": "record"}]
    if role.effect == "update":
        arguments = tool.input["properties"]
        nested = [name for name in arguments if name in ("updates", "changes", "fields", "body")]
        wrapped = (
            len(arguments) == 2 and nested and plain(arguments[nested[0]]).get("type") == "object"
        )
        steps.append(
            {"update": "record", "set": f"{_argument(nested[0])} or {{}}" if wrapped else fields}
        )
    if role.effect == "delete":
        return {"steps": [*steps, {"delete": "record"}]}
    return {"steps": steps} | _reply(tool, role)


def _reply(tool: Definition, role: _Role) -> dict[str, Any]:
    output = plain(tool.output or {"type": "object"})
    if output.get("type") != "object":
        return {}
    properties = output.get("properties", {})
    for wrapper in (role.noun, "data"):
        if plain(properties.get(wrapper, {})).get("type") == "object":
            return {"reply": {wrapper: "record"}}
    return {"reply": "record"}


def _list_field(output: Schema) -> str | None:
    """The field that holds the records, or `""` if the reply is itself the list."""
    output = plain(output)
    fields = {"": output} | {name: plain(s) for name, s in output.get("properties", {}).items()}
    lists = (name for name, schema in fields.items() if schema.get("type") == "array")
    return next(
        (n for n in lists if plain(fields[n].get("items") or {}).get("type", "object") == "object"),
        None,
    )


def _listing(tool: Definition, collection: str) -> dict[str, Any]:
    arguments = tool.input["properties"]
    find: dict[str, Any] = {"find": collection}
    if query := next((name for name in _QUERIES if name in arguments), None):
        find["query"] = _argument(query)
    if filters := [name for name in arguments if name not in (*_QUERIES, *_PAGE_SIZES, "page")]:
        # An argument filters only those records that have a field of its name.
        find["where"] = f"all(args[k] == it[k] for k in {filters} if k in args and k in it)"
    size = next((f"{_argument(name)} or 10" for name in _PAGE_SIZES if name in arguments), 10)
    number = "args.page or 1" if "page" in arguments else 1
    paged = "page" in arguments or size != 10
    page = {"page": "found", "number": number, "size": size if paged else 1000, "as": "page"}
    steps = [find | {"as": "found"}, page]
    if not tool.output:
        return {"steps": steps, "reply": "page"}
    if not (field := _list_field(tool.output)):
        return {"steps": steps, "reply": "page.items"}
    counts = {"total": "total", "total_count": "total", "count": "total", "total_pages": "pages"}
    counts |= {name: name for name in ("page", "pages", "has_more")}
    declared = plain(tool.output)["properties"]
    reply = {field: "page.items"} | {
        n: f"page.{part}" for n, part in counts.items() if n in declared
    }
    return {"steps": steps, "reply": reply}


def _task(tool: Definition, role: _Role | None) -> dict[str, Any]:
    """An example to start from: make one call, with generated arguments."""
    return {
        "setup": [{"let": {"wanted": f"fake_arguments({tool.name!r})"}}],
        "instruction": f"Call {tool.name} with the arguments {{wanted}}.",
        "checks": [f"any(c.name == {tool.name!r} and c.arguments == wanted for c in calls)"],
        **({"allow": [{"create": _collection(role.noun)}]} if role else {}),
        "solution": [{"call": tool.name, "args": "wanted"}],
    }
