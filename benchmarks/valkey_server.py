"""Runs `valkey-server` from the PATH, for tests and benchmarks."""

import subprocess
import time

from common import free_port


class Valkey:
    """This context manager runs a real Valkey, configured as in the deployment manifests."""

    def __init__(self, folder):
        import redis

        port = free_port()
        self.url = f"redis://:hunter2@127.0.0.1:{port}"
        self.client = redis.from_url(self.url)
        self._command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(port)]
        self._command += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self._command += ["--dir", folder, "--requirepass", "hunter2"]

    def __enter__(self):
        from redis import ConnectionError

        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            try:
                self.client.dbsize()
                return self
            except ConnectionError:
                time.sleep(0.02)
        raise RuntimeError("Valkey did not start")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
