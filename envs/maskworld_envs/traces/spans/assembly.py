"""Rebuilds chats from the spans of one conversation.

The messages that the model was sent are the best record, because they hold each reply as the agent
saw it. Tool spans supply the replies that no model call shows, and are the record where the model
calls hold no tool calls.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from maskworld_envs.traces.accounting import LoggedCall, call_marks
from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.events import Event, ToolCall, ToolReply, Utterance
from maskworld_envs.traces.pairing import pair_replies
from maskworld_envs.traces.rows import LogError
from maskworld_envs.traces.spans.span import ModelCall, Span, ToolRun
from maskworld_envs.traces.tool_definitions import openai_tools

NO_CONTENT = "its spans hold no messages and no tool results; was content capture on?"


def assemble_chats(spans: Sequence[Span], *, is_graded: bool) -> list[Chat]:
    """Return one chat for each agent that called tools. `spans` are in the order of their start."""
    model_spans, tool_spans = _without_duplicates(spans)
    runs = [span.tool_run for span in tool_spans if span.tool_run]
    if not model_spans and not runs:
        raise LogError(NO_CONTENT)
    threads = _threads(model_spans)
    try:
        unused_runs = list(runs)
        for thread in threads:
            thread.events = _with_tool_results(thread.events, unused_runs)
    except ValueError:
        if not runs:
            raise
        with_steps = []
    else:
        with_steps = [t for t in threads if any(isinstance(e, ToolReply) for e in t.events)]
    if not with_steps and runs:
        with_steps = [_thread_of_tool_spans(spans, model_spans, tool_spans)]

    chats = []
    # Beside an agent's thread, one without steps is a side call, such as one that writes a title.
    for thread in with_steps or [max(threads, key=lambda thread: len(thread.events))]:
        called = {event.name for event in thread.events if isinstance(event, ToolCall)}
        from_runs = {r.call.name: r.definition for r in runs if r.call.name in called}
        rewards = (s.reward for s in reversed(spans) if s.trace_id in thread.trace_ids)
        chat = Chat(
            id=thread.trace_ids[0],
            events=thread.events,
            tools=list((from_runs | thread.tools).values()),
            system_prompt=thread.system_prompt,
            reward=next((reward for reward in rewards if reward is not None), None),
            is_graded=is_graded,
        )
        chats.append(chat)
    return chats


def logged_calls(spans: Sequence[Span]) -> Iterator[LoggedCall]:
    """Yield every call in the spans, so that those in no chat can be reported."""
    for span in spans:
        yield from span.other_calls
        yield from (LoggedCall("a model's span", call_marks(call)) for call in span.calls)
        if run := span.tool_run:
            yield LoggedCall("a tool's span", [*call_marks(run.call), run.reply.text])


@dataclass
class _Thread:
    """A thread is a sequence of model calls, each of which continues the one before."""

    trace_ids: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    system_prompt: str = ""
    tools: dict[str, Any] = field(default_factory=dict)
    last_inputs: list[Event] = field(default_factory=list)
    outputs_start: int = 0

    def add(self, trace_id: str, call: ModelCall, new_inputs: list[Event]) -> None:
        self.trace_ids.append(trace_id)
        self.last_inputs = _without_system(call.inputs)
        self.events += new_inputs
        self.outputs_start = len(self.events)
        self.events += _without_system(call.outputs)
        self.add_context(call)

    def add_context(self, call: ModelCall) -> None:
        prompts = [e.text for e in call.inputs if isinstance(e, Utterance) and e.role == "system"]
        self.system_prompt = self.system_prompt or "\n\n".join(prompts) or call.system_prompt
        for tool in openai_tools(call.tools):
            self.tools.setdefault(tool["function"]["name"], tool)

    def is_prefix_of(self, inputs: list[Event]) -> bool:
        """Tell whether the inputs repeat the last call's, as a client with the history does."""
        known = list(map(_signature, self.last_inputs))
        return bool(known) and known == list(map(_signature, inputs[: len(known)]))

    def first_reply_in(self, inputs: list[Event]) -> int | None:
        """Find where the inputs start to answer the last call's tool calls."""
        ids = {e.id for e in self.events[self.outputs_start :] if isinstance(e, ToolCall) and e.id}
        replies = (i for i, e in enumerate(inputs) if isinstance(e, ToolReply) and e.call_id in ids)
        return next(replies, None)


def _threads(model_spans: Sequence[Span]) -> list[_Thread]:
    threads: list[_Thread] = []
    for span in model_spans:
        assert span.model_call is not None
        thread, new_inputs = _find_thread(threads, span.model_call)
        if not thread.trace_ids:
            threads.append(thread)
        thread.add(span.trace_id, span.model_call, new_inputs)
    return threads


def _find_thread(threads: list[_Thread], call: ModelCall) -> tuple[_Thread, list[Event]]:
    """Return the thread that a call continues, or a new one, and the inputs that it lacks."""
    inputs = _without_system(call.inputs)
    if not call.is_continuation:
        for thread in reversed(threads):
            if thread.is_prefix_of(inputs):
                del thread.events[thread.outputs_start :]  # The inputs repeat what was kept of it.
                return thread, inputs[len(thread.last_inputs) :]
    for thread in reversed(threads):  # The history was trimmed, or only the replies were logged.
        if (start := thread.first_reply_in(inputs)) is not None:
            return thread, inputs[start:]
    if threads and (call.is_continuation or not inputs or isinstance(inputs[0], ToolReply)):
        return threads[-1], inputs
    return _Thread(), inputs


def _signature(event: Event) -> tuple[str, ...]:
    """Return what stays the same when a message is sent again. Old replies may be shortened."""
    match event:
        case Utterance():
            return (event.role, event.text.strip())
        case ToolCall():
            return ("call", event.action)
    return ("reply",)


def _without_system(events: list[Event]) -> list[Event]:
    return [e for e in events if not isinstance(e, Utterance) or (e.role != "system" and e.text)]


def _with_tool_results(events: list[Event], unused_runs: list[ToolRun]) -> list[Event]:
    """Answer open calls from tool spans, and mark the replies of those that failed."""
    calls_by_reply = pair_replies(events, ())
    answered = set(calls_by_reply.values())
    runs = {e: _take_run(e, unused_runs) for e in events if isinstance(e, ToolCall)}
    completed: list[Event] = []
    for event in events:
        if isinstance(event, ToolReply) and (run := runs[calls_by_reply[event]]):
            event = replace(event, is_error=event.is_error or run.reply.is_error)
        completed.append(event)
        if isinstance(event, ToolCall) and event not in answered and (run := runs[event]):
            completed.append(replace(run.reply, call_id=event.id, name=event.name))
    return completed


def _take_run(call: ToolCall, runs: list[ToolRun]) -> ToolRun | None:
    """Remove and return the call's run: by id, else by arguments, else the tool's earliest."""
    same_id = [run for run in runs if call.id and run.call.id == call.id]
    same_tool = [r for r in runs if r.call.name == call.name and not (call.id and r.call.id)]
    same_arguments = [run for run in same_tool if run.call.arguments == call.arguments]
    if run := next(itertools.chain(same_id, same_arguments, same_tool), None):
        runs.remove(run)
    return run


def _thread_of_tool_spans(
    spans: Sequence[Span], model_spans: Sequence[Span], tool_spans: Sequence[Span]
) -> _Thread:
    """For each trace, take the user's request, the tool runs in order, and the last answer."""
    thread = _Thread(trace_ids=list(dict.fromkeys(span.trace_id for span in spans)))
    for trace_id in thread.trace_ids:
        calls = [s.model_call for s in model_spans if s.trace_id == trace_id and s.model_call]
        texts = next((s.texts for s in spans if s.trace_id == trace_id and s.texts), {})
        if calls:
            thread.add_context(calls[0])
            said = {e.role: e.text for e in calls[0].inputs if isinstance(e, Utterance)}
            answered = {e.role: e.text for e in calls[-1].outputs if isinstance(e, Utterance)}
            texts = {
                "user": said.get("user", ""),
                "assistant": answered.get("assistant", ""),
            } | texts
        if texts.get("user"):
            thread.events.append(Utterance("user", texts["user"]))
        for span in tool_spans:
            if span.trace_id == trace_id and (run := span.tool_run):
                if run.call.arguments is None:
                    raise LogError("a tool's span has a result, but no arguments")
                thread.events += [run.call, run.reply]
        thread.events.append(Utterance("assistant", texts.get("assistant", "")))
    return thread


def _without_duplicates(spans: Sequence[Span]) -> tuple[list[Span], list[Span]]:
    """Return the model spans and the tool spans, though nested tracers logged some twice.

    Of a model call, keep the innermost span, which is closest to what was sent. Of a tool run, keep
    the outermost, which is closest to what the agent got.
    """
    by_id = {(span.trace_id, span.id): span for span in spans}

    def ancestors(span: Span) -> Iterator[Span]:
        for _ in spans:  # Bounded, in case a faulty export has a cycle.
            if (parent := by_id.get((span.trace_id, span.parent_id or ""))) is None:
                return
            yield (span := parent)

    duplicates = set()
    for span in spans:
        if span.model_call and span.model_call.inputs:
            # Below a tool span is another agent, whose calls are its own.
            wrappers = itertools.takewhile(lambda outer: not outer.tool_run, ancestors(span))
            duplicates |= {id(wrapper) for wrapper in wrappers}
        elif span.model_call:
            outer = next((s for s in ancestors(span) if s.model_call or s.tool_run), None)
            if outer and outer.model_call and outer.model_call.inputs and outer.parent_id:
                duplicates.add(id(span))
        elif span.tool_run:
            outer = next((s for s in ancestors(span) if s.model_call or s.tool_run), None)
            if outer and outer.tool_run and outer.tool_run.call.name == span.tool_run.call.name:
                duplicates.add(id(span))
    kept = [span for span in spans if id(span) not in duplicates]
    with_messages = [s for s in kept if (call := s.model_call) and (call.inputs or call.outputs)]
    return with_messages, [span for span in kept if span.tool_run]
