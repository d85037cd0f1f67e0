"""Until its episode is over, nothing that the server sends shows that a task must be declined."""

import httpx
import pytest

from maskworld_envs.registry import find_world

world = find_world("apps-v1")
TWINS = [name for name in world.spec.tasks if name.endswith("_declined")]


@pytest.mark.parametrize("template", TWINS)
def test_no_reply_in_mid_episode_names_the_template_or_the_goal(url, client, template):
    task = world.tasks.make(template, 0, world.spec.tasks[template].split, 0.5)
    *looks, give_up = task.solution
    opening = client.reset(task=task, grounding="rules")
    episode = opening.episode_id
    steps = [client.step(episode, action) for action in looks]
    seen = [opening, *steps, client.transcript(episode), client.state(episode)]
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
    others = [
        httpx.post(f"{url}/mcp", params={"episode_id": episode}, json=hello),
        httpx.post(f"{url}/step", json={"episode_id": episode, "action": {"message": looks[0]}}),
        httpx.get(f"{url}/state", params={"episode_id": episode}),
    ]
    assert [response.status_code for response in others] == [200] * 3
    text = "\n".join([*(reply.model_dump_json() for reply in seen), *(r.text for r in others)])
    secrets = ["declin", "refusals", template.removesuffix("_declined") + "-"]
    assert [secret for secret in secrets if secret in text] == []
    assert {step.info["progress"] for step in steps} == {0}

    assert client.step(episode, give_up).reward == 1
    assert client.transcript(episode).task_id == task.id
