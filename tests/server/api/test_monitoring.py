import json
import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from maskworld import Client
from maskworld.batches import exchange
from support import metrics, running_server


def test_metrics_and_logs_agree_with_what_happened():
    flags = ("--log-level", "DEBUG", "--api-key", "sesame")
    with running_server(*flags, stderr=subprocess.PIPE) as (url, process):
        client, key = Client(url, api_key="sesame"), {"Authorization": "Bearer sesame"}
        resets = [{"op": "reset", "seed": seed, "temperature": seed % 4 * 3} for seed in range(32)]
        steps = [
            {"op": "step", "episode_id": r.episode_id, "action": r.info["admissible_commands"][0]}
            for r in exchange(client, resets)
        ]
        sources = [reply.info["source"] for reply in exchange(client, steps)]
        client.batch([{"op": "step", "episode_id": "nobody", "action": "look"}])
        found = metrics(url, headers=key)
        assert list(text_string_to_metric_families(httpx.get(f"{url}/metrics", headers=key).text))
        process.terminate()
        log = process.stderr.read()

    world, model = '{world="household"}', '{model="household-small"}'
    for source in ("model", "repaired", "fallback"):
        series = f'maskworld_steps_total{{source="{source}",world="household"}}'
        assert found[series] == sources.count(source)
    assert found[f"maskworld_repairs_total{world}"] == sources.count("repaired") > 0
    assert found[f"maskworld_fallbacks_total{world}"] == sources.count("fallback")
    assert found[f"maskworld_step_seconds_count{world}"] == found["maskworld_episodes"] == 32
    assert found['maskworld_episode_cache_lookups_total{result="hit"}'] == 32
    assert found['maskworld_errors_total{code="episode_not_found"}'] == 1
    assert found['maskworld_request_seconds_count{route="/v1/batch",status="200"}'] == 3
    assert found[f"maskworld_batch_size_sum{model}"] > found[f"maskworld_batch_size_count{model}"]

    events = [json.loads(line).get("event") for line in log.splitlines()]
    assert (events[:3], events[-1]) == (["loaded", "loaded", "started"], "stopped")
    assert {"request", "error"} <= set(events)
    assert "sesame" not in log


def test_readiness_follows_the_store(valkey):
    with running_server("--store", valkey.url) as (url, _):
        assert httpx.get(f"{url}/ready").is_success
        valkey.__exit__()
        statuses = [httpx.get(url + path).status_code for path in ("/health", "/ready", "/metrics")]
        assert statuses == [200, 503, 200]
        valkey.__enter__()
        assert httpx.get(f"{url}/ready").is_success
