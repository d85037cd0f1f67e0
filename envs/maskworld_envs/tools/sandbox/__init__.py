"""Runs untrusted Python in real CPython, which is compiled to WebAssembly and runs in Wasmtime.

The code has no files, network, environment or real clock, and can reach the host only through one
function. A run depends on its `Cell` alone, limits included, since CPU is counted in instructions.
It returns a snapshot of the interpreter as bytes, from which any number of later runs can start.
"""

from maskworld_envs.tools.sandbox.machine import Cell, LimitError, Limits, Result
from maskworld_envs.tools.sandbox.pool import run, run_blocking

__all__ = ["Cell", "LimitError", "Limits", "Result", "run", "run_blocking"]
