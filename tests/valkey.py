import shutil
import socket
import subprocess
import time

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Valkey:
    """A real one, set up as the manifests do."""

    def __init__(self, folder):
        if not (program := shutil.which("valkey-server")):
            pytest.skip("valkey-server is not on the PATH")
        port = free_port()
        self.url = f"redis://:hunter2@127.0.0.1:{port}"
        self.client = pytest.importorskip("redis").from_url(self.url)
        self._command = [program, "--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
        self._command += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self._command += ["--requirepass", "hunter2"]

    def __enter__(self):
        from redis import ConnectionError

        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            try:
                self.client.dbsize()
                return self
            except ConnectionError:
                time.sleep(0.02)
        raise RuntimeError("Valkey did not start")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
