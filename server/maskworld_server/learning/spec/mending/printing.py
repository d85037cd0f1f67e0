"""Prints a review as plain text, for a person, a coding agent or a chat model to work from."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from maskworld_envs.learned.spec.files import tool_text
from maskworld_envs.tools.state import as_json
from maskworld_server.learning.spec.mending.counterexamples import Counterexample
from maskworld_server.learning.spec.mending.review import Review, ToolReview
from maskworld_server.learning.spec.mending.scoring import Count, ToolScore

_MAX_VALUE_CHARS = 1500
_CONVENTIONS = """\
To mend a tool, define a function of its name in the folder's tools.py, with the standard library.
It is called only with arguments that fit the tool's schema in spec.yaml.
state[COLLECTION] maps keys to records, which are dicts. Change, add or delete them in place.
state[COLLECTION].new_key() gives the key for a new record. Missing records go in records.json.
Return the reply. A string is sent as it is, and any other value in the logs' notation.
To refuse, raise ValueError(MESSAGE). That undoes the call's changes, and sends `{error}`.
An exception that has the attribute `reply` sends that instead."""


def review_text(review: Review, *, in_full: bool) -> str:
    """Print the scores, and if a tool is to be mended, how to do that and its counterexamples."""
    sections = [tool_section(name, tool, in_full=in_full) for name, tool in review.tools.items()]
    parts = [score_table(review.scores), *([instructions(review)] if sections else []), *sections]
    if sections and not in_full:
        parts.append("--tool NAME shows a tool's parameters, its spec and more counterexamples.")
    return "\n\n".join(filter(None, [*parts, "\n".join(review.warnings)]))


def score_table(scores: Mapping[str, ToolScore]) -> str:
    rows = [("Tool", "By", "Shown", "Kept back", "Of them new")]
    for tool, score in scores.items():
        new = _fraction([score.new] if score.new else [])
        rows.append((tool, score.by, _fraction([score.shown]), _fraction([score.kept_back]), new))
    writers = [score for score in scores.values() if score.writes]
    for name, group in (("All writes", writers), ("All calls", list(scores.values()))):
        shown, kept_back = [s.shown for s in group], [s.kept_back for s in group]
        rows.append((name, "", _fraction(shown), _fraction(kept_back), ""))
    width = max(len(name) for name, *_ in rows)
    lines = ["Replies equal to the logs'. Counterexamples come only from the shown episodes."]
    for name, by, *cells in rows:
        lines.append(f"{name:<{width}}  {by:<6}{''.join(f'{c:>13}' for c in cells)}".rstrip())
    return "\n".join(lines)


def instructions(review: Review) -> str:
    """Say how to write a function, and which records it can use."""
    lines = [_CONVENTIONS.format(error=review.error_reply), ""]
    for name, collection in review.collections.items():
        example = f", such as {_cut(as_json(collection.example))}" if collection.example else ""
        count = f"{collection.records} records by `{collection.key}`"
        lines.append(f"state[{as_json(name)}] has {count}{example}")
    return "\n".join(lines)


def tool_section(name: str, tool: ToolReview, *, in_full: bool) -> str:
    """Print a tool's counterexamples. `in_full` adds its parameters and its spec."""
    lines = [f"== {name} ==", tool.signature]
    if tool.description:
        lines.append(textwrap.indent(f'"""{tool.description.strip()}"""', "    "))
    if in_full:
        lines.append(f"Parameters: {as_json(tool.parameters)}")
    if in_full and tool.spec:
        lines.append(f"The spec that it would replace:\n{tool_text(name, tool.spec).rstrip()}")
    for example in tool.counterexamples:
        lines += ["", *_example_lines(example)]
    return "\n".join(lines)


def _example_lines(example: Counterexample) -> Iterator[str]:
    others = f", and {example.alike - 1} more like it" if example.alike > 1 else ""
    yield f"Episode {example.episode}, step {example.step}{others}"
    fields = [
        *(("Earlier", write) for write in example.earlier_writes),
        ("Call", example.call),
        *(
            ("Record", f"{name} does not exist" if row is None else f"{name} = {as_json(row)}")
            for name, row in example.records.items()
        ),
        ("Logged", example.logged),
        ("Ours", example.ours),
        *(("Differs", difference) for difference in example.differences),
        *(
            ("Changed", f"{name} was deleted" if row is None else f"{name} {as_json(row)}")
            for name, row in example.changes.items()
        ),
        *([("Refused", example.failure)] if example.failure else []),
        *([("Printed", example.printed.rstrip())] if example.printed else []),
    ]
    for label, text in fields:
        yield f"  {label + ':':<9}" + _cut(text).replace("\n", "\n" + " " * 11)


def _fraction(counts: Sequence[Count]) -> str:
    calls = sum(count.calls for count in counts)
    return f"{sum(count.right for count in counts)}/{calls}" if calls else "-"


def _cut(text: str) -> str:
    if (excess := len(text) - _MAX_VALUE_CHARS) <= 0:
        return text
    return f"{text[:_MAX_VALUE_CHARS]}… ({excess} more characters, which --json shows)"
