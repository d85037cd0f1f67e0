"""Compiles libc, `system.wat` and CPython, and links them into one instance.

The two libraries are position-independent, so this is a small dynamic linker. It follows
https://github.com/WebAssembly/tool-conventions/blob/main/DynamicLinking.md. Its tables are filled
by generated WebAssembly, which makes a new instance a hundred times cheaper than calls from Python.
"""

import functools
import importlib.metadata
import platform
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import wasmtime

from maskworld_envs.tools.sandbox import distribution
from maskworld_envs.tools.sandbox.cache import cached

KB, MB = 1 << 10, 1 << 20
UNLIMITED_FUEL = 1 << 62
NATIVE_STACK_BYTES = 2 * MB  # Wasmtime allows no more.
SYSTEM_SOURCE = Path(__file__).parent / "system.wat"

# The memory's layout. The C stack is lowest and grows down, so that an overflow traps. A snapshot
# holds only what lies above the output. Each library's `dylink.0` section gives its data's size.
STACK_END = OUTPUT_BASE = MB
OUTPUT_END = _SYSTEM_DATA = OUTPUT_BASE + MB
_LIBC_DATA = _SYSTEM_DATA + KB
_LIBPYTHON_DATA = _LIBC_DATA + 209 * KB
_HEAP_BASE = _LIBPYTHON_DATA + 3090 * KB
MEMORY_BYTES = 64 * MB

# The function table's layout. Slot 0 is the null pointer.
_LIBC_FUNCTIONS = 1
_LIBPYTHON_FUNCTIONS = _LIBC_FUNCTIONS + 81
_SHARED_FUNCTIONS = _LIBPYTHON_FUNCTIONS + 4955

_ADDRESSES = {
    "__stack_low": KB,
    "__stack_high": STACK_END,
    "output_base": OUTPUT_BASE,
    "output_end": OUTPUT_END,
    "entropy_counter": _SYSTEM_DATA,
    "sealed_chunk": _SYSTEM_DATA + 8,
    "__heap_base": _HEAP_BASE,
    "__heap_end": MEMORY_BYTES,
}
_WASM_PAGE_BYTES = 64 * KB
# libc cannot start without these parts of WASI, so `system.wat` has harmless stand-ins.
_SERVED_INTERFACES = (
    "wasi:cli/environment@0.2.0",
    "wasi:filesystem/preopens@0.2.0",
    "wasi:random/random@0.2.0",
)


class Library(NamedTuple):
    name: str
    module: wasmtime.Module
    memory_base: int = 0
    table_base: int = 0


class Instance:
    """The linked libraries, with a memory of their own. No constructor of theirs has run yet."""

    def __init__(self, host_functions: Mapping[str, Callable[..., int | None]]) -> None:
        """`host_functions` has the functions that `system.wat` imports from the host."""
        program = _program()
        self.store = wasmtime.Store(program.engine)
        self.store.set_fuel(UNLIMITED_FUEL)
        self._linker = linker = wasmtime.Linker(program.engine)
        weakref.finalize(self, linker.close)  # At exit, `__del__` would run after Wasmtime is gone.
        linker.allow_shadowing = True
        for name, kind in program.host_imports.items():
            linker.define_func("host", name, kind, host_functions[name])
        self._instantiate(program.environment, "env", *_SERVED_INTERFACES)
        self._instantiate(program.offset_table, "GOT.mem", "GOT.func")
        for library in program.libraries:
            linker.define(self.store, "env", "__memory_base", self._constant(library.memory_base))
            linker.define(self.store, "env", "__table_base", self._constant(library.table_base))
            linker.define_unknown_imports_as_traps(library.module)  # Such as files and sockets.
            self._instantiate(library.module, "env", library.name)
        self._instantiate(program.relocations)

    def export(self, name: str, library: str = "env") -> Any:
        return self._linker.get(self.store, library, name)

    def call(self, name: str, *arguments: int) -> Any:
        return self.export(name)(self.store, *arguments)

    def run_constructors(self) -> None:
        for name in ("__wasm_apply_data_relocs", "_initialize"):
            for library in ("libc", "libpython"):
                self.export(name, library)(self.store)

    def _instantiate(self, module: wasmtime.Module, *namespaces: str) -> None:
        instance = self._linker.instantiate(self.store, module)
        for namespace in namespaces:
            self._linker.define_instance(self.store, namespace, instance)

    def _constant(self, value: int) -> wasmtime.Global:
        kind = wasmtime.GlobalType(wasmtime.ValType.i32(), mutable=False)
        return wasmtime.Global(self.store, kind, value)


class _Program:
    """The compiled modules, which every instance in the process shares."""

    def __init__(self) -> None:
        config = wasmtime.Config()
        config.consume_fuel = True
        # The code is already optimized, and another pass would make the first use much slower.
        config.cranelift_opt_level = "none"
        config.max_wasm_stack = NATIVE_STACK_BYTES
        self.engine = wasmtime.Engine(config)
        libc, libpython = self._embedded("libc"), self._embedded("libpython")
        system = self._assembled("system", SYSTEM_SOURCE.read_text())
        self.libraries = [  # A later library's function replaces an earlier one's.
            Library("libc", libc, _LIBC_DATA, _LIBC_FUNCTIONS),
            Library("system", system),
            Library("libpython", libpython, _LIBPYTHON_DATA, _LIBPYTHON_FUNCTIONS),
        ]
        self.host_imports: dict[str, Any] = {
            str(item.name): item.type for item in system.imports if item.module == "host"
        }

        signatures: dict[str, str] = {}
        memory_bases: dict[str, int] = {}
        for library in self.libraries:
            for export in library.module.exports:
                if isinstance(kind := export.type, wasmtime.FuncType):
                    signatures[export.name] = _signature(kind)
                else:
                    memory_bases[export.name] = library.memory_base

        # libc imports some functions before they exist, so it calls them through the table.
        trampolines = {
            str(item.name): signatures[str(item.name)]
            for item in libc.imports
            if item.module in ("env", *_SERVED_INTERFACES) and item.name in signatures
        }
        imports = [*libc.imports, *system.imports, *libpython.imports]
        pointers = [str(item.name) for item in imports if item.module == "GOT.func"]
        data = [str(item.name) for item in imports if item.module == "GOT.mem"]
        shared = {name: signatures[name] for name in [*trampolines, *pointers]}
        slots = {name: slot for slot, name in enumerate(shared, _SHARED_FUNCTIONS)}
        unplaced = {name: memory_bases[name] for name in data if name not in _ADDRESSES}
        offsets = dict.fromkeys(unplaced, 0) | _ADDRESSES | slots

        self.environment = self._assembled("environment", _environment(trampolines, slots))
        self.offset_table = self._assembled("offsets", _offset_table(offsets))
        self.relocations = self._assembled("relocations", _relocations(shared, unplaced))

    def _embedded(self, name: str) -> wasmtime.Module:
        return self._compile(name, distribution.VERSION, lambda: distribution.embedded(name))

    def _assembled(self, name: str, text: str) -> wasmtime.Module:
        return self._compile(name, text, lambda: text)

    def _compile(self, name: str, key: str, read: Callable[[], bytes | str]) -> wasmtime.Module:
        def build() -> bytes:
            return bytes(wasmtime.Module(self.engine, read()).serialize())

        def load(path: Path) -> wasmtime.Module:
            try:
                return wasmtime.Module.deserialize_file(self.engine, str(path))
            except wasmtime.WasmtimeError as error:  # It is missing, or is for another processor.
                raise ValueError(str(error)) from None

        compiler = f"{importlib.metadata.version('wasmtime')} {platform.machine()}"
        return cached(name, f"{compiler} {key}".encode(), build, load)


_program = functools.cache(_Program)


def _signature(kind: wasmtime.FuncType) -> str:
    parameters = "".join(f"(param {parameter})" for parameter in kind.params)
    return parameters + "".join(f"(result {result})" for result in kind.results)


def _environment(trampolines: Mapping[str, str], slots: Mapping[str, int]) -> str:
    """Return a module with the memory, the table, and functions that jump through the table."""
    pages = MEMORY_BYTES // _WASM_PAGE_BYTES
    parts = [
        f'(memory (export "memory") {pages} {pages})',
        f'(table (export "__indirect_function_table") {_SHARED_FUNCTIONS + len(slots)} funcref)',
        f'(global (export "__stack_pointer") (mut i32) (i32.const {STACK_END}))',
    ]
    for name, signature in trampolines.items():
        arguments = "".join(f"(local.get {index})" for index in range(signature.count("param")))
        jump = f"(call_indirect {signature} {arguments} (i32.const {slots[name]}))"
        parts.append(f'(func (export "{name}") {signature} {jump})')
    return _module(parts)


def _offset_table(offsets: Mapping[str, int]) -> str:
    """Return the global offset table: the address of each shared variable and function."""
    return _module(
        [f'(global (export "{name}") (mut i32) (i32.const {at}))' for name, at in offsets.items()]
    )


def _relocations(functions: Mapping[str, str], memory_bases: Mapping[str, int]) -> str:
    """Return a module that puts the functions in their slots, and completes the offset table."""
    parts = ['(import "env" "__indirect_function_table" (table 0 funcref))']
    parts += [f'(import "env" "{name}" (func {kind}))' for name, kind in functions.items()]
    assignments = ""
    for name, base in memory_bases.items():
        parts.append(f'(import "env" "{name}" (global $offset.{name} i32))')
        parts.append(f'(import "GOT.mem" "{name}" (global ${name} (mut i32)))')
        address = f"(i32.add (global.get $offset.{name}) (i32.const {base}))"
        assignments += f"(global.set ${name} {address})"
    indexes = " ".join(map(str, range(len(functions))))
    parts.append(f"(elem (i32.const {_SHARED_FUNCTIONS}) func {indexes})")
    parts.append(f"(func $relocate {assignments}) (start $relocate)")
    return _module(parts)


def _module(parts: list[str]) -> str:
    return f"(module {' '.join(parts)})"
