"""Sets up `/docs` and `/redoc`. These pages need no API key, but the routes that they call do."""

import json
from typing import Any

from fastapi import FastAPI

ASSETS_PATH = "/docs/assets"

_GAME = {
    "pddl_problem": (
        "(define (problem example) (:init (atLocation agent here)"
        " (receptacleType Desk DeskType) (receptacleAtLocation Desk left)"
        " (receptacleType Shelf ShelfType) (receptacleAtLocation Shelf right)"
        " (objectType Book BookType) (pickupable Book) (inReceptacle Book Desk)"
        " (objectAtLocation Book left) (canContain ShelfType BookType))"
        " (:goal (exists (?o - object ?r - receptacle)"
        " (and (inReceptacle ?o ?r) (objectType ?o BookType) (receptacleType ?r ShelfType)))))"
    ),
    "grammar": '"Your task is to: put a book on a shelf."',
}
# The examples work when they are run from the top of the page down, since each names an episode
# that an earlier one started.
_EXAMPLE_BODIES = {
    "/v1/reset": {"episode_id": "example", "world": "household", "seed": 7},
    "/v1/step": {"episode_id": "example", "action": "go to countertop 1"},
    "/v1/batch": {
        "requests": [
            {"op": "reset", "episode_id": "example-batch", "seed": 7},
            {"op": "step", "episode_id": "example-batch", "action": "look"},
        ]
    },
    "/v1/fork": {"episode_id": "example", "count": 2},
    "/v1/tasks/import": {"source": "example.tw-pddl", "game": json.dumps(_GAME)},
    "/reset": {"episode_id": "example-openenv", "seed": 7},
    "/step": {"episode_id": "example-openenv", "action": {"message": "look"}},
    "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}},
    "/predict": {"state": "The drawer is closed.", "action": "open drawer", "max_tokens": 64},
}
_EXAMPLE_EPISODE_IDS = {
    ("get", "/v1/episodes/{episode_id}"): "example",
    ("delete", "/v1/episodes/{episode_id}"): "example-batch",
    ("get", "/v1/episodes/{episode_id}/state"): "example",
    ("get", "/state"): "example-openenv",
}


def is_docs_path(path: str) -> bool:
    return path in ("/docs", "/redoc", "/openapi.json") or path.startswith(f"{ASSETS_PATH}/")


def add_examples(app: FastAPI) -> None:
    """Give every request an example that works. Swagger UI would make one up from the schema."""
    without_examples = app.openapi

    def openapi() -> dict[str, Any]:
        schema = without_examples()
        for path, body in _EXAMPLE_BODIES.items():
            # A route that reads its body by itself declares none.
            undeclared = {"content": {"application/json": {"schema": {"type": "object"}}}}
            request = schema["paths"][path]["post"].setdefault("requestBody", undeclared)
            request["content"]["application/json"]["example"] = body
        for (method, path), episode_id in _EXAMPLE_EPISODE_IDS.items():
            for parameter in schema["paths"][path][method]["parameters"]:
                if parameter["name"] == "episode_id":
                    parameter["example"] = episode_id
        return schema

    app.openapi = openapi  # type: ignore[method-assign]


def declare_bearer_key(app: FastAPI) -> None:
    """Give Swagger UI its Authorize button. The gate checks the key, so no route declares it."""
    without_key = app.openapi

    def openapi() -> dict[str, Any]:
        schema = without_key()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
