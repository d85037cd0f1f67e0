"""Runs `maskworld serve --ray`, on a private Ray cluster that is confined to this machine."""

import asyncio
import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_server.api.access import is_loopback
from maskworld_server.serving.app import build_access, open_worlds
from maskworld_server.serving.config import ServeConfig
from maskworld_server.serving.listening import bind, http_url
from maskworld_server.serving.logs import set_up_logs
from maskworld_server.stores.opening import open_store


def serve_on_ray(config: ServeConfig) -> None:
    set_up_logs(config.log_format, config.log_level)
    with bind(config.host, config.port) as probe:  # Finds a taken port, or chooses a free one.
        address, port, *_ = probe.getsockname()
    access = build_access(config, exposed=not is_loopback(address))
    with tempfile.TemporaryDirectory(prefix="mw-", ignore_cleanup_errors=True) as home:
        _isolate_ray(Path(home))
        import ray  # Only now: it reads those variables as it loads.
        from ray import serve

        from maskworld_server.ray_serve.deployments import application

        app = application(config, access)
        names = [world.name for world in open_worlds(config)]
        assert config.store
        asyncio.run(open_store(config.store).close())  # Fails sooner than a replica would.
        ray.init("local", include_dashboard=False, logging_level=logging.WARNING, _temp_dir=home)
        stopping = threading.Event()
        try:
            serve.start(http_options={"host": address, "port": port})
            try:
                serve.run(app, name="maskworld")
            except RuntimeError as error:
                cause = str(error).strip().splitlines()[-1]
                raise InvalidRequestError(f"the replicas did not start: {cause}") from error
            signal.signal(signal.SIGTERM, lambda *_: stopping.set())
            url = http_url(config.host, port)
            print(f"Serving {', '.join(names)} at {url} (on Ray Serve)", flush=True)
            stopping.wait()
        finally:
            serve.shutdown()  # type: ignore[no-untyped-call]
            ray.shutdown()


def _isolate_ray(home: Path) -> None:
    """Keep Ray off the network, and protect its ports with a token.

    Even with usage reports off, Ray probes cloud metadata addresses unless it finds a
    `ray_bootstrap_config.yaml` in HOME. So HOME is moved to a folder that has one.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # Keeps the model cache.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.update(
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Keeps the node's address on loopback.
        # Each replica listens on every interface, which no setting changes, so require a token.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(),
        RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0",  # Replicas share the GPU, as they do the cores.
    )
