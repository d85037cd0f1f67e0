"""Reads log files and folders. A bad row is named and counted, and the rest still load."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.wire import explain
from maskworld_envs.traces.accounting import LoggedCall, find_calls, left_out
from maskworld_envs.traces.chat import NO_STEPS, Chat
from maskworld_envs.traces.envelopes import unwrap
from maskworld_envs.traces.files import file_rows, log_files, without_gz
from maskworld_envs.traces.formats import OWN_FORMATS, UnknownFormatError, parse_row
from maskworld_envs.traces.formats.messages import chat_id, is_message
from maskworld_envs.traces.formats.named_fields import NamedFields
from maskworld_envs.traces.rows import MALFORMED, UNSTORABLE, LogError, as_object, first_id
from maskworld_envs.traces.run_folders import run_context
from maskworld_envs.traces.spans import parse_spans
from maskworld_envs.traces.spans.assembly import assemble_chats, logged_calls
from maskworld_envs.traces.spans.store import Origin, SpanStore
from maskworld_envs.traces.trace import Trace, game_file

MAX_KEYS_SHOWN = 10
MAX_CAUSES_SHOWN = 10
WRONG_SHAPE = "a field does not have the type that its format gives it"
FIELDS_HINT = (
    "If the log has a shape of its own, name its fields, and use the traces that this writes:\n"
    "  maskworld traces convert LOGS --out traces.jsonl --field steps=PATH --field tool=PATH "
    "--field arguments=PATH --field observation=PATH"
)

_log = logging.getLogger("maskworld")


class Logs(NamedTuple):
    traces: list[Trace]
    problems: list[str]


class LocatedTrace(NamedTuple):
    """This is a trace with the place and the format in which it was logged."""

    place: str
    format: str
    trace: Trace


class Skipped(NamedTuple):
    """A row gave no trace."""

    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


class LeftOut(NamedTuple):
    """A row gave a trace, but some of its calls did not become steps."""

    place: str
    cause: str
    calls: int


Finding = LocatedTrace | Skipped | LeftOut


class Causes:
    """This counts problems by their cause, and remembers where each cause was first seen."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.first_places: dict[str, str] = {}

    def add(self, place: str, cause: str, count: int = 1) -> None:
        self.counts[cause] += count
        self.first_places.setdefault(cause, place)

    def lines(self, verb: str) -> Iterator[str]:
        shown = self.counts.most_common(MAX_CAUSES_SHOWN)
        for cause, count in shown:
            yield f"{verb} {count}: {cause} (first at {self.first_places[cause]})"
        if more := self.counts.total() - sum(count for _, count in shown):
            yield f"{verb} {more} for other causes"


def read_logs(
    paths: Iterable[Path], *, games: Path | None = None, require_steps: bool = True
) -> Logs:
    """Read files and folders of logs, in any format, and warn of the calls that are left out.

    `games` is the folder of the game files that ALFWorld logs name; by default, `games` beside
    the log. Without `require_steps`, chats that called no tool are kept, such as refusals.
    """
    traces, problems, calls_left_out = [], [], Causes()
    contexts: dict[str, dict[str, Any]] = {}
    for found in stream_logs(paths, games=games):
        if isinstance(found, LeftOut):
            calls_left_out.add(*found)
        elif isinstance(found, Skipped):
            problems.append(str(found))
        elif require_steps and not found.trace.steps:
            problems.append(str(Skipped(found.place, NO_STEPS)))
        else:
            # Most of a chat log is the same tools and system prompt, so traces share one copy.
            context = {"tools": found.trace.tools, "rules": found.trace.rules}
            context = contexts.setdefault(json.dumps(context), context)
            traces.append(found.trace.model_copy(update=context))
    if not traces:
        raise no_episodes_error(len(problems), problems[0] if problems else None)
    for line in calls_left_out.lines("Left out"):
        _log.warning("%s", line)
    return Logs(traces, problems)


def no_episodes_error(row_count: int, first_problem: str | None) -> InvalidRequestError:
    if first_problem is None:
        return InvalidRequestError("the logs are empty")
    hint = "" if "JSON" in first_problem else f"\n{FIELDS_HINT}"
    return InvalidRequestError(f"none of {row_count} rows is an episode; {first_problem}{hint}")


def stream_logs(
    paths: Iterable[Path], *, games: Path | None = None, fields: Mapping[str, str] | None = None
) -> Iterator[Finding]:
    """Yield one trace at a time, with distinct ids. Those made from spans come last.

    `fields` gives the paths of fields, for rows of a shape that has no reader.
    """
    named_fields = NamedFields(fields or {})
    id_counts = Counter[str]()
    for found in _read_files(paths, games, named_fields):
        if isinstance(found, LocatedTrace):
            trace = found.trace
            id_counts[trace.id] += 1
            if id_counts[trace.id] > 1:
                unique_id = f"{trace.id}~{id_counts[trace.id]}"
                found = found._replace(trace=trace.model_copy(update={"id": unique_id}))
        yield found
    for name, path in named_fields.unused.items():
        _log.warning("the field `%s` was not found: no row has `%s`", name, path)


def _read_files(
    paths: Iterable[Path], games: Path | None, fields: NamedFields
) -> Iterator[Finding]:
    with closing(SpanStore()) as store:
        for path in log_files(paths):
            yield from _FileReader(path, games or path.parent / "games", fields, store).read()
        for origin, trace_ids in store.conversations():
            place = f"{origin.path}, trace {trace_ids[0]}"
            try:
                spans = store.load(trace_ids)
                chats = assemble_chats(spans, is_graded=store.has_rewards)
                yield from _accounted(place, origin.format, chats, logged_calls(spans))
            except MALFORMED as error:
                yield Skipped(place, _describe_error(error))


class _FileReader:
    """This reads one file. It sends spans to the store, and groups loose messages and steps."""

    def __init__(self, path: Path, games: Path, fields: NamedFields, store: SpanStore) -> None:
        self._path, self._games, self._fields, self._store = path, games, fields, store
        self._messages: defaultdict[str | None, list[Any]] = defaultdict(list)
        self._steps: defaultdict[str | None, list[Any]] = defaultdict(list)
        self._unknown_keys: set[str] = set()

    def read(self) -> Iterator[Finding]:
        try:
            context = run_context(self._path)
        except LogError as error:
            yield Skipped(str(self._path), str(error))
            return
        rows = (
            (place, episode)
            for place, value in file_rows(self._path)
            for row in unwrap(context | value if isinstance(value, dict) else value)
            for episode in self._fields.episodes(row)
        )
        for number, (place, row) in enumerate(rows, start=1):
            if isinstance(row, Exception):
                yield Skipped(f"{self._path}, {place}", _describe_error(row))
            elif self._fields.is_one_step(row):
                self._steps[first_id(self._fields.renamed(row), "id")].append(row)
            else:
                yield from self._read_row(
                    self._fields.renamed(row), f"{self._path}, {place}", number
                )
        groups = [{"id": key, "messages": messages} for key, messages in self._messages.items()]
        groups += map(self._fields.joined, self._steps.values())
        for number, row in enumerate(groups, start=1):
            place = f"{self._path}, chat {row['id']}" if row.get("id") else str(self._path)
            yield from self._read_row(row, place, number)
        if self._unknown_keys:  # One may be a misspelling.
            keys = ", ".join(sorted(self._unknown_keys)[:MAX_KEYS_SHOWN])
            _log.warning("%s: ignored the unknown keys %s", self._path, keys)

    def _read_row(self, row: Any, place: str, number: int) -> Iterator[Finding]:
        default_id = f"{without_gz(self._path).stem}-{number}"
        try:
            episode: Chat | Trace
            if self._fields.describes_steps:
                format_name, episode = "named fields", self._fields.read(as_object(row), default_id)
            elif parsed := parse_spans(row):
                format_name, spans = parsed
                self._store.add(spans, Origin(format_name, str(self._path)))
                return
            else:
                format_name, episode = parse_row(row, default_id, self._unknown_keys)
            if isinstance(episode, Trace) and (game := game_file(episode, self._games)):
                episode = episode.model_copy(update={"scenario": {"game": str(game.resolve())}})
            logged = () if format_name in OWN_FORMATS else find_calls(row)
            yield from _accounted(place, format_name, [episode], logged)
        except MALFORMED as error:
            if isinstance(error, UnknownFormatError) and is_message(row):
                self._messages[chat_id(row)].append(row)
            else:
                yield Skipped(place, _describe_error(error))


def _accounted(
    place: str, format_name: str, episodes: Sequence[Chat | Trace], logged: Iterable[LoggedCall]
) -> list[Finding]:
    """Return the traces of a row or a conversation, and what they leave out of its calls."""
    traces = [found.to_trace() if isinstance(found, Chat) else found for found in episodes]
    for trace in traces:
        try:
            trace.model_dump_json()
        except ValueError:  # It could be read, but never stored.
            raise LogError(UNSTORABLE) from None
    calls = [call for found in episodes if isinstance(found, Chat) for call in found.calls]
    causes = left_out(logged, calls, traces)
    if causes and not any(trace.steps for trace in traces):
        raise LogError(next(iter(causes)))  # Else it would pass for a chat that needed no tool.
    return [
        *(LocatedTrace(place, format_name, trace) for trace in traces),
        *(LeftOut(place, cause, count) for cause, count in causes.items()),
    ]


def _describe_error(error: Exception) -> str:
    match error:
        case LogError():
            return str(error)
        case ValidationError():
            return explain(error)
        case KeyError():
            return f"it lacks `{error.args[0]}`"
        case RecursionError():
            return "it is nested too deeply"
    return WRONG_SHAPE
