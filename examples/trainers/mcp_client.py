"""Plays an episode of the apps world through the official MCP client.

python examples/trainers/mcp_client.py http://127.0.0.1:8000
"""

import asyncio
import sys
import uuid

from mcp import Client


async def main(url: str) -> None:
    episode_id = uuid.uuid4().hex
    async with Client(f"{url}/mcp?episode_id={episode_id}&world=apps-v1&seed=3") as session:
        print(session.instructions)
        print(len((await session.list_tools()).tools), "tools")
        result = await session.call_tool("supervisor__complete_task", {})
        print(result.content[0].text, "reward:", result.meta["maskworld/step"]["reward"])


asyncio.run(main(sys.argv[1]))
