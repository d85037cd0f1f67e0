"""One episode, written in every format of log."""

import json

from maskworld_envs.traces.reading import read_logs

SYSTEM, ASK, ANSWER = "Be brief.", "Can we sail?", "Yes."
PORT = {"port": "Aber"}
TOOL = {"name": "tide", "parameters": {"type": "object", "properties": {"port": {}}}}
CALL = {"id": "c1", "function": {"name": "tide", "arguments": json.dumps(PORT)}}
MESSAGES = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": ASK},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "high"},
    {"role": "assistant", "content": ANSWER},
]
CHAT = {"messages": MESSAGES, "tools": [TOOL]}
ITEMS = [
    {"type": "web_search_call", "id": "w"},
    {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": json.dumps(PORT)},
    {"type": "function_call_output", "call_id": "c1", "output": "high"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
RESPONSES = {"instructions": SYSTEM, "tools": [{"type": "web_search"}, TOOL], "input": ASK}
BLOCKS = [
    MESSAGES[1],
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "tide", "input": PORT}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "high"}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, ANSWER]},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": ASK}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "tide", "arguments": PORT}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "high"}]},
    {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]},
]
TAU2 = {
    "simulations": [
        {
            "task_id": "7",
            "termination_reason": "user_stop",
            "reward_info": {"reward": 0.0},
            "messages": [
                MESSAGES[1],
                {"role": "user", "tool_calls": [{"id": "u", "name": "look", "arguments": {}}]},
                {"role": "tool", "id": "u", "content": "waves", "requestor": "user"},
                {
                    "role": "assistant",
                    "tool_calls": [{"id": "", "name": "tide", "arguments": PORT}],
                },
                {"role": "tool", "tool_messages": [{"role": "tool", "id": "", "content": "high"}]},
                MESSAGES[4],
            ],
        }
    ],
    "info": {
        "environment_info": {
            "policy": SYSTEM,
            "tool_defs": {"tide": {"params": TOOL["parameters"]}},
        }
    },
    "tasks": [
        {
            "id": "7",
            "user_scenario": {"instructions": {"known_info": "You are in Aber."}},
            "evaluation_criteria": {
                "actions": [{"name": "tide", "arguments": PORT}],
                "communicate_info": ["high"],
            },
        }
    ],
}


def atif(*agent_steps):
    steps = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": ASK}]
    steps += [{"source": "agent", "message": ""} | step for step in agent_steps]
    steps = [step | {"step_id": number} for number, step in enumerate(steps, start=1)]
    return {"schema_version": "ATIF-v1.6", "agent": {"tool_definitions": [TOOL]}, "steps": steps}


ATIF_STEP = {
    "tool_calls": [{"tool_call_id": "c1", "function_name": "tide", "arguments": PORT}],
    "observation": {"results": [{"source_call_id": "c1", "content": "high"}]},
}


def genai(inputs, outputs):
    return {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": SYSTEM}]),
        "gen_ai.tool.definitions": json.dumps([TOOL]),
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps(outputs),
    }


def openinference(inputs, outputs):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.tools.0.tool.json_schema": json.dumps(TOOL),
    }
    for side, messages in (("input", inputs), ("output", outputs)):
        for index, message in enumerate(messages):
            fields = {key: value for key, value in message.items() if key != "tool_calls"}
            if "tool_calls" in message:
                fields["tool_calls.0.tool_call.id"] = "c1"
                for key, value in CALL["function"].items():
                    fields[f"tool_calls.0.tool_call.function.{key}"] = value
            attributes |= {f"llm.{side}_messages.{index}.message.{k}": v for k, v in fields.items()}
    return attributes


TOOL_SPAN = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "tide",
    "gen_ai.tool.call.arguments": json.dumps(PORT),
    "gen_ai.tool.call.result": "high",
}
GENAI = [genai(PARTS[:1], PARTS[1:2]), TOOL_SPAN, genai(PARTS[:3], PARTS[3:])]
OTHER_ID_REPLY = {"type": "tool_call_response", "id": "x", "response": [{"text": "high"}]}
OPENINFERENCE = [openinference(MESSAGES[:n], [MESSAGES[n]]) for n in (2, 4)]


def otlp_spans(attribute_sets, trace="t", start=0):
    return [
        {
            "traceId": trace,
            "spanId": f"s{number}",
            "startTimeUnixNano": str(start + number),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }
        for number, attributes in enumerate(attribute_sets)
    ]


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def jaeger(attribute_sets):
    spans = [
        {
            "traceID": "t",
            "spanID": n,
            "startTime": n,
            "tags": [{"key": k, "value": a[k]} for k in a],
        }
        for n, a in enumerate(attribute_sets)
    ]
    return {"data": [{"traceID": "t", "spans": spans}]}


def sdk_spans(attribute_sets):
    return [
        {
            "context": {"trace_id": "0xt", "span_id": f"0x{n}"},
            "start_time": f"2026-01-01T00:00:0{n}Z",
            "attributes": attributes,
        }
        for n, attributes in enumerate(attribute_sets)
    ]


OBSERVATIONS = [
    {
        "id": f"o{n}",
        "trace_id": "t",
        "type": "GENERATION",
        "start_time": f"2026-01-01 00:00:0{n}.000000",
        "input": json.dumps({"messages": MESSAGES[:n], "tools": [TOOL]}),
        "output": json.dumps(MESSAGES[n]),
    }
    for n in (4, 2)
]
XML_CALL = "<function=tide>\n<parameter=port>\nAber\n</parameter>\n</function>"
BEDROCK = [
    ("gen_ai.system.message", [{"text": SYSTEM}]),
    ("gen_ai.user.message", [{"text": ASK}]),
    ("gen_ai.assistant.message", [{"text": ""}, {"toolUse": {"name": "tide", "input": PORT}}]),
    ("gen_ai.tool.message", [{"toolResult": {"content": [{"text": "high"}]}}]),
    ("gen_ai.assistant.message", [{"text": ANSWER}]),
]


def hermes(written_call, reply="high"):
    turns = [
        ("human", ASK),
        ("gpt", f"<tool_call>\n{written_call}\n</tool_call>"),
        ("tool", f"<tool_response>\n{reply}\n</tool_response>"),
        ("gpt", ANSWER),
    ]
    return {"system": SYSTEM, "conversations": [{"from": f, "value": v} for f, v in turns]}


def completion_log(messages, ids="ab"):
    """A proxy's log of the two requests of a chat."""
    return [
        CHAT
        | {
            "messages": messages[:n],
            "response": {
                "id": i,
                "object": "chat.completion",
                "choices": [{"message": messages[n]}],
            },
        }
        for n, i in zip((2, 4), ids, strict=True)
    ]


def typed_values(role, *parts):
    return {"role": role, "content": [{"type": kind, "value": value} for kind, value in parts]}


def converse(role, *blocks):
    return {"role": role, "content": list(blocks)}


TOOL_USE = {"toolUseId": "c1", "name": "tide"}
CONVERSE = {
    "system": [{"text": SYSTEM}],
    "toolConfig": {
        "tools": [
            {"toolSpec": {"name": "tide", "inputSchema": {"json": TOOL["parameters"]}}},
            {"cachePoint": {"type": "default"}},
        ]
    },
    "messages": [
        converse("user", {"text": ASK}),
        converse("assistant", {"toolUse": TOOL_USE | {"input": PORT}}),
        converse("user", {"toolResult": {"toolUseId": "c1", "content": [{"text": "high"}]}}),
        converse("assistant", {"text": ANSWER}),
    ],
}
CONVERSE_OUTPUTS = [{"output": {"message": message}} for message in CONVERSE["messages"][1::2]]
CONVERSE_STREAMS = [
    [
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": TOOL_USE}}},
        *(
            {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": piece}}}}
            for piece in ('{"port": ', '"Aber"}')
        ),
    ],
    [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": piece}}} for piece in ANSWER],
]
ANTHROPIC = {"system": SYSTEM, "tools": [TOOL], "messages": BLOCKS}
ANTHROPIC_STREAMS = [
    [
        {"index": 0, "content_block": BLOCKS[1]["content"][0] | {"input": {}}},
        {"index": 0, "delta": {"type": "input_json_delta", "partial_json": json.dumps(PORT)}},
    ],
    [{"index": 0, "delta": {"type": "text_delta", "text": ANSWER}}],
]


def invocations(request, outputs):
    """Return Bedrock's records of the two requests of a chat."""
    return [
        {
            "schemaType": "ModelInvocationLog",
            "timestamp": f"2026-01-01T00:00:0{n}Z",
            "requestId": f"r{n}",
            "input": {"inputBodyJson": request | {"messages": request["messages"][:n]}},
            "output": {"outputBodyJson": output},
        }
        for n, output in zip((1, 3), outputs, strict=True)
    ]


def langsmith_run(number, kind, inputs, outputs):
    return {
        "id": f"r{number}",
        "name": "tide",
        "run_type": kind,
        "session_id": "project",
        "start_time": f"2026-01-01T00:00:0{number}",
        "inputs": inputs,
        "outputs": outputs,
    }


LANGSMITH_CHILDREN = [
    langsmith_run(
        1, "llm", CHAT | {"messages": MESSAGES[:2]}, {"choices": [{"message": MESSAGES[2]}]}
    ),
    langsmith_run(2, "tool", PORT, {"output": "high"}),
    langsmith_run(
        3, "llm", {"messages": [MESSAGES[:4]]}, {"generations": [[{"message": MESSAGES[4]}]]}
    ),
]
LANGSMITH = langsmith_run(0, "chain", {"input": ASK}, {}) | {"child_runs": LANGSMITH_CHILDREN}
LOG_RECORDS = [
    {"traceId": "t", "spanId": "s0", "timeUnixNano": str(n + 1), "eventName": name, "body": body}
    for n, (name, body) in enumerate(
        [
            *((f"gen_ai.{m['role']}.message", m) for m in MESSAGES[:4]),
            ("gen_ai.choice", {"message": MESSAGES[4]}),
        ]
    )
]
INSPECT_MESSAGES = [
    *MESSAGES[:2],
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": "tide", "arguments": PORT}]},
    *MESSAGES[3:],
]
INSPECT_SAMPLE = {
    "id": 1,
    "epoch": 1,
    "target": ANSWER,
    "messages": INSPECT_MESSAGES,
    "events": [{"event": "model", "tools": [TOOL]}],
    "scores": {"match": {"value": "C"}},
}
AGENTDOJO = {
    "suite_name": "sea",
    "user_task_id": "user_task_1",
    "utility": True,
    "security": True,
    "messages": [
        m | {"content": [{"type": "text", "content": m.get("content", "")}]}
        for m in INSPECT_MESSAGES
    ],
}
SWE_AGENT = {
    "environment": "main",
    "trajectory": [
        {"action": "tide Aber\n", "observation": "high"},
        {"action": "submit", "observation": ""},
    ],
    "history": [
        MESSAGES[0],
        {"role": "user", "content": "Here is a demonstration.", "is_demo": True},
        MESSAGES[1],
        {"role": "assistant", "content": "Let me look.", "action": "tide Aber\n"},
        {"role": "user", "content": "high\nbash-$"},
    ],
    "info": {"exit_status": "submitted"},
}
UI_PART = {"type": "tool-tide", "toolCallId": "c1", "state": "output-available", "input": PORT}


def ui_chat(*parts):
    return CHAT | {
        "messages": [*MESSAGES[:2], {"role": "assistant", "parts": [*parts, {"text": ANSWER}]}]
    }


FORMATS = {
    "bedrock converse": [CONVERSE],
    "bedrock converse, a row for each request": [
        CONVERSE
        | {
            "messages": CONVERSE["messages"][:n],
            "response": output | {"ResponseMetadata": {"RequestId": n}},
        }
        for n, output in zip((1, 3), CONVERSE_OUTPUTS, strict=True)
    ],
    "bedrock log": invocations(CONVERSE, CONVERSE_OUTPUTS),
    "bedrock log, streamed": invocations(CONVERSE, CONVERSE_STREAMS)[::-1],
    "bedrock log of InvokeModel": invocations(ANTHROPIC, BLOCKS[1::2]),
    "bedrock log of InvokeModel, streamed": invocations(ANTHROPIC, ANTHROPIC_STREAMS),
    "bedrock log in CloudWatch": [
        {
            "events": [
                {"ingestionTime": 1, "message": json.dumps(r)}
                for r in invocations(CONVERSE, CONVERSE_OUTPUTS)
            ]
        }
    ],
    "inspect": [{"eval": {"task": "sail"}, "samples": [INSPECT_SAMPLE]}],
    "langsmith": [LANGSMITH],
    "otlp log records beside their span": [
        {"resourceLogs": [{"scopeLogs": [{"logRecords": LOG_RECORDS[::-1] * 2}]}]},
        otlp(otlp_spans([{"gen_ai.tool.definitions": json.dumps([TOOL])}])),
    ],
    "vercel": [ui_chat(UI_PART | {"output": "high"})],
    "vercel, parts as JSON text": [
        CHAT
        | {
            "messages": [
                *MESSAGES[:2],
                {"role": "assistant", "parts": json.dumps([UI_PART | {"output": "high"}])},
                MESSAGES[4],
            ]
        }
    ],
    "vercel, a dynamic tool": [
        ui_chat(UI_PART | {"type": "dynamic-tool", "toolName": "tide", "output": "high"})
    ],
    "verifiers": [{"prompt": MESSAGES[:2], "completion": MESSAGES[2:], "tool_defs": [TOOL]}],
    "verifiers, tools in info": [
        {
            "prompt": MESSAGES[:2],
            "completion": MESSAGES[2:],
            "info": {"oai_tools": json.dumps([TOOL])},
        }
    ],
    "a row for each request": completion_log(MESSAGES),
    "prompt and completion": [
        {"prompt": MESSAGES[:2], "completion": MESSAGES[2:], "tools": [TOOL]}
    ],
    "any column": [{"trajectory": MESSAGES, "tools": [TOOL]}],
    "qwen xml": [hermes(XML_CALL) | {"tools": [TOOL]}],
    "python repr": [hermes({"name": "tide", "arguments": PORT}) | {"tools": [TOOL]}],
    "typed values": [
        CHAT
        | {
            "messages": [
                typed_values("system", ("text", SYSTEM)),
                typed_values("user", ("text", ASK)),
                typed_values("assistant", ("reasoning", "Hm."), ("tool_call", json.dumps(CALL))),
                typed_values("tool", ("text", "high")),
                typed_values("assistant", ("text", ANSWER)),
            ]
        }
    ],
    "span events": [
        otlp_spans([{"gen_ai.tool.definitions": json.dumps([TOOL])}])[0]
        | {"events": [{"name": n, "attributes": {"content": json.dumps(c)}} for n, c in BEDROCK]}
    ],
    "chat": [CHAT],
    "request and response": [
        {
            "request": CHAT | {"messages": MESSAGES[:4]},
            "response": {"choices": [{"message": MESSAGES[4]}]},
        }
    ],
    "responses": [RESPONSES | {"output": ITEMS}],
    "chained responses": [
        {"request": RESPONSES, "response": {"object": "response", "id": "a", "output": ITEMS[:2]}},
        {
            "request": {"input": ITEMS[2:3], "previous_response_id": "a"},
            "response": {"object": "response", "id": "b", "output": ITEMS[3:]},
        },
    ],
    "anthropic": [ANTHROPIC],
    "tau2": [TAU2],
    "atif": [atif(ATIF_STEP, {"message": [{"type": "text", "text": ANSWER}]})],
    "otlp": [otlp(otlp_spans(GENAI))],
    "otlp, a span a batch": [otlp([span]) for span in otlp_spans(OPENINFERENCE)[::-1]],
    "otlp, replies only in tool spans": [otlp(otlp_spans([*GENAI[:2], genai([], PARTS[3:])]))],
    "otlp, calls only in tool spans": [otlp(otlp_spans([genai(PARTS[:1], PARTS[3:]), TOOL_SPAN]))],
    "otlp, a reply that starts the input and has another id": [
        otlp(otlp_spans([GENAI[0], genai([PARTS[2] | {"parts": [OTHER_ID_REPLY]}], PARTS[3:])]))
    ],
    "otlp, the schema only in a tool span": [
        otlp(
            otlp_spans(
                [
                    GENAI[2] | {"gen_ai.tool.definitions": "[]"},
                    TOOL_SPAN | {"gen_ai.tool.json_schema": json.dumps(TOOL["parameters"])},
                ]
            )
        )
    ],
    "jaeger": [jaeger(OPENINFERENCE)],
    "sdk": sdk_spans(GENAI),
    "langfuse blob storage": OBSERVATIONS,
    "langfuse api": [
        {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "observations": OBSERVATIONS}
    ],
}


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def read(folder, content, **options):
    """Read rows as JSON Lines, or bytes as a JSON file."""
    path = folder / ("log.json" if isinstance(content, bytes) else "log.jsonl")
    path.write_bytes(content if isinstance(content, bytes) else json_lines(content))
    return read_logs([path], **options)
