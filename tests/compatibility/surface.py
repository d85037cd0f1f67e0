"""Lists what the docs show of the product: a line for each name, parameter, field, flag and route.

    python tests/compatibility/surface.py URL [--all]

URL is a running server's. A part is listed if the code has it and the docs' code spans name it.
`--all` lists the undocumented parts too.
"""

import argparse
import ast
import functools
import importlib
import inspect
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import gymnasium
import httpx
from pydantic import BaseModel

PACKAGES = ("maskworld", "maskworld_envs", "maskworld_server")
WHOLLY_DOCUMENTED = ("maskworld.errors.", "maskworld.wire.")
ROOT = Path(__file__).parents[2]
LITERALS = (str, int, float, bool, type(None))


def surface(url):
    """Return whether the docs show it, for each part that the code has."""
    words = documented_words()
    lines = {*python_names(), *environment_ids(), *commands(), *routes(url)}
    return {line: words.issuperset(_words_to_show(line)) for line in lines}


def documented_words():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    texts = (page.read_text("utf-8") for page in pages)
    code = " ".join(span for text in texts for span in re.findall(r"(?s)```.*?```|`[^`\n]+`", text))
    code += (ROOT / "examples" / "guessing_world.py").read_text("utf-8")
    return {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code)}


def _words_to_show(line):
    """Return the words that the docs must have for this part to count as documented."""
    kind, _, part = line.partition(" ")
    if kind == "python":
        name, _, parameter = part.partition("(")
        if name.startswith(WHOLLY_DOCUMENTED):
            return []
        return name.split(".")[-1:] + re.findall(r": (\w+)", parameter)
    if kind == "json":
        return part.split(".")[1:]
    return re.findall(r"[\w-]+", re.sub(r"\{.*?}", "", part)) if kind == "command" else []


def python_names():
    for module, names in _exports():
        yield from (f"python {module}.{name}" for name in names)
        try:
            imported = importlib.import_module(module)
        except ModuleNotFoundError as error:
            print(f"{error.name} is not installed, for {module}", file=sys.stderr)
            continue
        for name in names:
            yield from _members(f"python {module}.{name}", getattr(imported, name))
    for module in ("maskworld.errors", "maskworld.wire"):
        for name, value in vars(importlib.import_module(module)).items():
            if inspect.isclass(value) and value.__module__ == module and _is_public(name):
                yield f"python {module}.{name}"


def environment_ids():
    importlib.import_module("maskworld")
    return [f"gymnasium {name}" for name in gymnasium.registry if name.startswith("maskworld/")]


def commands():
    training = "maskworld_server.training"
    yield from _flags(f"command python -m {training}", _parser_of(training))
    # A subcommand gets its flags only when the command line names it.
    for name in _subcommands(_parser_of("maskworld_server")):
        yield from _flags("command maskworld", _parser_of("maskworld_server", name))


def routes(url):
    document = httpx.get(f"{url}/openapi.json").json()
    for path, methods in document["paths"].items():
        yield from (f"route {method.upper()} {path}" for method in methods)
    for name, schema in document["components"]["schemas"].items():
        yield from (f"json {name}.{key}" for key in schema.get("properties", ()))


def _exports():
    """Yield each module's `__all__`, from its source, since importing it may need an extra."""
    for package in PACKAGES:
        root = Path(importlib.import_module(package).__file__).parent
        for file in root.rglob("*.py"):
            parts = file.relative_to(root.parent).with_suffix("").parts
            source = file.read_text()
            for node in ast.parse(source).body if "__all__" in source else ():
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                    yield ".".join(parts).removesuffix(".__init__"), ast.literal_eval(node.value)


def _members(label, value):
    if inspect.isfunction(value):
        yield from _parameters(label, value)
    elif inspect.isclass(value):
        if issubclass(value, BaseModel):
            yield from (f"{label}.{field}" for field in value.model_fields)
        elif inspect.isfunction(value.__init__):
            yield from _parameters(label, value.__init__)
        for name in filter(_is_public, _own_members(value)):
            member = getattr(value, name)
            if inspect.isroutine(member) or isinstance(member, property):
                yield f"{label}.{name}"
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield from _parameters(f"{label}.{name}", member)


@functools.cache
def _is_exported(cls):
    is_ours = cls.__module__.startswith(PACKAGES)
    return not is_ours or any(cls.__name__ in names for _, names in _exports())


def _own_members(cls):
    """Return the names that a class adds to Gymnasium's classes, and to our public ones."""
    names = set()
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith(PACKAGES):
            continue
        if base is cls or not _is_exported(base):
            names |= set(vars(base))
    public_bases = [base for base in cls.__mro__[1:] if _is_exported(base)]
    return {name for name in names if not any(hasattr(base, name) for base in public_bases)}


def _parameters(label, function):
    """Yield each parameter with its position and default, since a caller relies on both."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{label}({'*' if parameter.kind == parameter.VAR_POSITIONAL else '**'})"
            continue
        place = "*" if parameter.kind == parameter.KEYWORD_ONLY else position
        if parameter.default is parameter.empty:
            default = ""
        else:
            default = f"={parameter.default!r}" if type(parameter.default) in LITERALS else "=…"
        yield f"{label}({place}: {parameter.name}{default})"


def _parser_of(module, *arguments):
    """Run the program as far as its call to `parse_args`."""

    def stop(parser, *_):
        raise SystemExit(parser)

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", stop),
        mock.patch.object(sys, "argv", [module, *arguments]),
    ):
        try:
            runpy.run_module(module, run_name="__main__")
        except SystemExit as stopped:
            return stopped.code


def _subcommands(parser):
    groups = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    return groups[0].choices if groups else {}


def _flags(label, parser):
    yield label
    for name, subparser in _subcommands(parser).items():
        yield from _flags(f"{label} {name}", subparser)
    for action in parser._actions:
        if not isinstance(action, argparse._HelpAction):
            for flag in action.option_strings:
                yield f"{label} {flag}"
                yield from (f"{label} {flag} {choice}" for choice in action.choices or ())


def _is_public(name):
    return not name.startswith("_")


if __name__ == "__main__":
    url, *flags = sys.argv[1:]
    for line, is_documented in sorted(surface(url).items()):
        if is_documented or flags == ["--all"]:
            print(line)
