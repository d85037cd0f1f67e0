"""Serves the playground at `/`. The page needs no API key, but the routes that it calls do."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def playground_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    folder = Path(__file__).parent / "static"
    files = {path.name: path for path in folder.iterdir() if path.suffix in _TYPES}

    @router.get("/playground/{name}")
    async def asset(name: str) -> Response:
        if (path := files.get(name)) is None:
            raise HTTPException(404)
        return Response(path.read_bytes(), headers=_HEADERS, media_type=_TYPES[path.suffix])

    @router.get("/")
    async def page() -> Response:
        return await asset("index.html")

    return router
