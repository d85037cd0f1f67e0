"""The code that sets up a policy's shell. It runs in the sandbox, as the `setup` of a cell."""

from collections.abc import Sequence

_NEW_SHELL = """
import builtins, calendar, collections.abc, copy, datetime, functools, itertools
import json, math, random, re

class Namespace:
    # Every public name exists, so that the host can refuse a misspelt API and suggest another.
    def __init__(self, name, known, find):
        self._name, self._known, self._find = name, known, find

    def __getattr__(self, name):
        if name.startswith("_") and name not in vars(self).get("_known", ()):
            raise AttributeError(name)
        return self._find(name)

    __getitem__ = __getattr__

    def __dir__(self):
        return self._known

    def __iter__(self):
        return iter(dir(self))

    def __repr__(self):
        return f"<{self._name}>"

def find_app(app):
    known = [api for its_app, api in API_NAMES if its_app == app]
    return Namespace(f"apis.{app}", known, functools.partial(find_api, app))

def find_api(app, api):
    def call(*positional, **arguments):
        if positional:
            raise TypeError(f"apis.{app}.{api} takes only keyword arguments")
        reply = json.loads(call_host(f"{app} {api} {json.dumps(arguments)}"))
        if "error" in reply:
            raise Exception(reply["error"])
        return reply["value"]
    call.__name__, call.__qualname__ = api, f"apis.{app}.{api}"
    return call

def print_as_json(*values, **options):
    if not options and len(values) == 1 and isinstance(values[0], (list, tuple, dict)):
        try:
            text = json.dumps(values[0])
            values = [text if len(text) < 100 else json.dumps(values[0], indent=1)]
        except (TypeError, ValueError):
            pass
    print(*values, **options)

variables.update(
    apis=Namespace("apis", {app for app, _ in API_NAMES}, find_app), print=print_as_json,
    builtins=builtins, calendar=calendar, datetime=datetime, itertools=itertools, json=json,
    math=math, random=random, re=re, Counter=collections.Counter,
    defaultdict=collections.defaultdict, Iterator=collections.abc.Iterator,
    deepcopy=copy.deepcopy, reduce=functools.reduce,
)
"""

_STOP_AT_LINE = """
import sys

def trace(frame, event, argument):
    if frame.f_locals is not variables:
        return None
    if event == "line" and frame.f_lineno == LINE:
        raise SystemExit(1)
    return trace

sys.settrace(trace)
"""


def new_shell(api_names: Sequence[tuple[str, str]]) -> str:
    """Return code that defines `apis` with these `(app, api)` pairs, and the usual imports."""
    return f"API_NAMES = {list(api_names)!r}{_NEW_SHELL}"


def stop_at_line(line: int) -> str:
    """Return code that makes the cell stop when its top level first reaches that line."""
    return f"LINE = {line}{_STOP_AT_LINE}"
