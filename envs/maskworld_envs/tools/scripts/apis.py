"""Names a world's tools `apis.app.api`, and documents them in the `api_docs` app."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from maskworld_envs.tools.runtime.calls import BadCallError, Signature, ToolCall
from maskworld_envs.tools.runtime.leniency import read_leniently
from maskworld_envs.tools.schemas.normalising import Schema, without
from maskworld_envs.tools.spec.models import Tool
from maskworld_envs.tools.state import as_json

_DOCS_APP = "api_docs"
_DOCS_DESCRIPTION = "The documentation of every app and its APIs."
_MAX_QUERY_WORDS = 16
_MAX_EXAMPLE_DEPTH = 4
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_EXAMPLES = {"integer": 1, "number": 0.0, "boolean": True, "array": [], "object": {}}
_DOCS = {
    "show_app_descriptions": {"description": "Lists the apps."},
    "show_api_descriptions": {
        "description": "Lists an app's APIs.",
        "input": {"app_name": "string"},
    },
    "show_api_doc": {
        "description": "An API's parameters and response.",
        "input": {"app_name": "string", "api_name": "string"},
    },
    "search_api_docs": {
        "description": "The APIs whose name or description holds words of the query, best first.",
        "input": {
            "query": {"type": "string", "default": ""},
            "page_index": {"type": "integer", "minimum": 0, "default": 0},
            "page_limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": 5},
        },
    },
}
DOCS_TOOLS = frozenset(f"{_DOCS_APP}__{api}" for api in _DOCS)


class Apis:
    def __init__(
        self,
        signatures: Iterable[Signature],
        api_name: Callable[[str], tuple[str, str]],
        app_description: Callable[[str], str],
    ) -> None:
        docs = {
            api: Signature(f"{_DOCS_APP}__{api}", Tool.model_validate(tool))
            for api, tool in _DOCS.items()
        }
        self.docs_tools = [signature.in_openai_format() for signature in docs.values()]
        self._apps = {_DOCS_APP: docs}
        self._app_description = app_description
        for signature in signatures:
            app, api = api_name(signature.name)
            apis = self._apps.setdefault(app, {})
            while api in apis:  # Such as `get-user` beside `get_user`.
                api += "_"
            apis[api] = signature

    def names(self) -> list[tuple[str, str]]:
        return [(app, api) for app, apis in self._apps.items() for api in apis]

    def signature(self, app: str, api: str) -> Signature:
        """Return the API's signature. Raises `BadCallError` if there is no such API."""
        if api not in (apis := self._app(app)):
            problem = f"No API named '{api[:100]}' found in the {app} app."
            raise BadCallError("unknown_tool", problem + _suggestion(api, apis))
        return apis[api]

    def look_up(self, call: ToolCall) -> Any:
        """Return the reply to a call of one of `DOCS_TOOLS`. Raises `BadCallError`."""
        api = call.name.removeprefix(f"{_DOCS_APP}__")
        signature = self._apps[_DOCS_APP][api]
        arguments = signature.checked(read_leniently(call, signature.input).arguments)
        try:
            return self._answer(api, arguments)
        except BadCallError as error:  # Here an unknown app or API is a wrong argument.
            raise BadCallError("invalid_arguments", str(error)) from None

    def _answer(self, api: str, arguments: dict[str, Any]) -> Any:
        match api:
            case "show_app_descriptions":
                return [{"name": app, "description": self._describe(app)} for app in self._apps]
            case "show_api_descriptions":
                apis = self._app(arguments["app_name"]).items()
                return [{"name": name, "description": found.description} for name, found in apis]
            case "show_api_doc":
                return self._doc(arguments["app_name"], arguments["api_name"])
        return self._search(**arguments)

    def _app(self, app: str) -> Mapping[str, Signature]:
        if app not in self._apps:
            problem = f"No app named '{app[:100]}' found."
            raise BadCallError("unknown_tool", problem + _suggestion(app, self._apps))
        return self._apps[app]

    def _describe(self, app: str) -> str:
        return _DOCS_DESCRIPTION if app == _DOCS_APP else self._app_description(app)

    def _doc(self, app: str, api: str) -> dict[str, Any]:
        signature = self.signature(app, api)
        schema = signature.in_openai_format()["function"]["parameters"]
        parameters = [
            {
                "name": name,
                "type": _type_name(field),
                "required": name in schema.get("required", ()),
                "description": field.get("description", ""),
                "default": field.get("default"),
                "constraints": _constraints(field),
            }
            for name, field in schema.get("properties", {}).items()
        ]
        doc = {
            "app_name": app,
            "api_name": api,
            "description": signature.description,
            "parameters": parameters,
            "response_schemas": {
                "success": _example(signature.output or {}, _MAX_EXAMPLE_DEPTH),
                "failure": {"message": "string"},
            },
        }
        return doc | {"$defs": schema["$defs"]} if "$defs" in schema else doc

    def _search(self, query: str, page_index: int, page_limit: int) -> list[dict[str, Any]]:
        words = set(re.findall(r"[^\W_]{1,40}", query.casefold())[:_MAX_QUERY_WORDS])

        def score(name: tuple[str, str]) -> int:
            title = " ".join(name).casefold()
            description = self.signature(*name).description.casefold()
            return sum(2 * (word in title) + (word in description) for word in words)

        scores = {name: score(name) for name in self.names()}
        found = [name for name in scores if scores[name] or not words]
        found.sort(key=lambda name: -scores[name])
        start = page_index * page_limit
        return [self._doc(*name) for name in found[start : start + page_limit]]


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:100], list(known), 3)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def _type_name(schema: Schema) -> str:
    """Return a parameter's type as AppWorld writes it, such as `list[string]`."""
    has_named_values = {type(value) for value in schema.get("enum", ())} == {str}
    kinds = schema.get("type", "string" if has_named_values else "any")
    if kinds == "array" and isinstance(items := schema.get("items"), dict):
        return f"list[{_type_name(items)}]"
    return kinds if isinstance(kinds, str) else " | ".join(kinds)


def _constraints(schema: Schema) -> list[str]:
    """Return what else a parameter's schema asks, such as `value >= 1, <= 20`."""
    found = []
    if bounds := [f"{sign} {schema[key]}" for key, sign in _BOUNDS.items() if key in schema]:
        found.append(f"value {', '.join(bounds)}")
    if "enum" in schema:
        found.append(f"value in {schema['enum']}")
    others = without(schema, "type", "description", "default", "enum", *_BOUNDS)
    if isinstance(items := others.get("items"), dict) and items.keys() == {"type"}:
        del others["items"]  # The type's name shows it.
    return [*found, f"value fits the JSON Schema {as_json(others)}"] if others else found


def _example(schema: Schema, depth: int) -> Any:
    """Return a reply's shape, with a sample of each value's type in its place."""
    if depth and (properties := schema.get("properties")):
        return {name: _example(field, depth - 1) for name, field in properties.items()}
    if depth and isinstance(items := schema.get("items"), dict):
        return [_example(items, depth - 1)]
    return _EXAMPLES.get(kind := _type_name(schema), kind)
