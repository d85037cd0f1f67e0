"""Runs a program with loopback as its only network. Ray is never started in any other way."""

import fcntl
import socket
import struct
import subprocess

import pytest

# Its own network, with loopback alone, and its own processes, which all end with it.
APART = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def skip_without_namespaces():
    if subprocess.run(["env", *APART, "true"], capture_output=True).returncode:
        pytest.skip("Ray is started only in a network namespace, and this user cannot make one")


def raise_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
