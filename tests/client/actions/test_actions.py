import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld.actions import MalformedCallError, code_in, final_answer, parse_call, quotes_command
from support import call

FIELDS = {"name": {"type": "string"}, "rows": {"type": "integer"}}
SCHEMAS = {"plant": {"properties": FIELDS}, "get_code": {}, "list_plants": {}}
LEEK = ("plant", {"name": "leek", "rows": 3})
DRAFT = call("plant", name="fennel")
ANALYSIS = f"<|channel|>analysis<|message|>Maybe {DRAFT}.<|end|><|start|>assistant"


def xml(tool, /, **arguments):
    parameters = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
    return f"<tool_call>\n<function={tool}>\n{parameters}</function>\n</tool_call>"


def spellings(tool, arguments):
    whole, given = call(tool, **arguments), json.dumps(arguments, ensure_ascii=False)
    return [
        whole,
        f"I will plant it: {whole}",
        f"```json\n{whole}\n```",
        f"<tool_call>\n{whole}\n</tool_call>",
        f"<|python_tag|>{whole}",
        f"<function={tool}>{given}</function>",
        f"[TOOL_CALLS] [{whole}]",
        f"[TOOL_CALLS]{tool}[ARGS]{given}",
        f"[TOOL_CALLS]{tool}[CALL_ID]a1b2c3d4e[ARGS]{given}",
        f"[TOOL_CALLS]{tool}{given}",
        f"{tool}{given}",
        f"Thought: go on.\nAction: {tool}\nAction Input: {given}",
        f"Thought 2: go on.\r\nAction 2: `{tool}`\r\nAction Input 2: {given}",
        f"**Action:** {tool}\n**Action Input:**\n```json\n{given}\n```",
        f"Thought: go on. Action: {tool} Action Input: {given}",
        f"Thought: go on.\nAction:\n{whole}",
        f'Action:\n```\n{{"action": "{tool}", "action_input": {given}}}\n```',
    ]


SPELLINGS = [*spellings(*LEEK), xml(LEEK[0], **LEEK[1])]
ARGUMENTS = json.dumps(LEEK[1])
HARMONY_CALL = f"<|channel|>commentary to=functions.plant<|message|>{ARGUMENTS}<|call|>"


@pytest.mark.parametrize(
    "reasoning",
    [
        "",
        "<|im_start|>assistant\n",
        f"<think>{DRAFT}</think>",
        f"[THINK]{DRAFT}[/THINK]",
        f"<thinking>{DRAFT}</thinking><think>{DRAFT}</think>\n",
        f"First idea: {DRAFT}. No.\n</think>\n\n",
        f"{DRAFT}</think>",
        f"{DRAFT[:-5]}\n</think>",
        f"{xml('plant', name='fennel')} is wrong.</think>",
        "<function=plant><parameter=name>fen\n</think>",
        'She said, "no.</think>',
        f"Action: list_plants\nObservation: none. End with <|im_end|>?</think>{DRAFT}</think>",
    ],
)
def test_each_format_is_read_after_reasoning(reasoning):
    for action in SPELLINGS:
        assert parse_call(reasoning + action, SCHEMAS) == LEEK, action


@pytest.mark.parametrize(
    "ending",
    [
        "<|im_end|>\n<|endoftext|>",
        "</s>",
        "<|eot_id|>",
        "<\N{FULLWIDTH VERTICAL LINE}end▁of▁sentence\N{FULLWIDTH VERTICAL LINE}>",
        f"<|im_end|>\n<|im_start|>user\nGo on.<|im_end|>\n<|im_start|>assistant\n{DRAFT}",
        '\nObservation: {"name": "leek"}\nAction: list_plants\nAction Input: {}',
        f" Observation: done. Action: {DRAFT}",
        f'\n<tool_response>{{"name": "leek"}}</tool_response><think>More.</think>{DRAFT}',
    ],
)
def test_what_follows_the_turn_is_not_read(ending):
    for action in SPELLINGS:
        assert parse_call(action + ending, SCHEMAS) == LEEK, action


@pytest.mark.parametrize(
    "action",
    [
        HARMONY_CALL,
        ANALYSIS + HARMONY_CALL,
        f"Maybe {DRAFT}.<|end|><|start|>assistant{HARMONY_CALL}",
        ANALYSIS + HARMONY_CALL.replace("<|message|>", " <|constrain|>json<|message|>"),
        ANALYSIS + HARMONY_CALL.replace("commentary", "analysis"),
        f"{ANALYSIS} to=functions.plant<|channel|>commentary json<|message|>{ARGUMENTS}",
        f" to=functions.plant<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>",
        f"<|channel|>commentary<|message|>Planting.<|end|><|start|>assistant{HARMONY_CALL}",
        f"{ANALYSIS}<|channel|>final<|message|>{SPELLINGS[0]}<|return|>",
        f"{HARMONY_CALL}<|start|>functions.plant to=assistant<|channel|>commentary<|message|>{{}}"
        f"<|end|><|start|>assistant{HARMONY_CALL}",
        f"analysisMaybe {DRAFT}.assistantcommentary to=functions.plant json{ARGUMENTS}",
        f"analysisMaybe {DRAFT}.assistantcommentary to=functions.plantjson{ARGUMENTS}",
        f"Thought: maybe {DRAFT}, or not.\nAction: plant\nAction Input: {ARGUMENTS}",
        f'Observation: {{"name": "kale"}}\nAction: plant\nAction Input: {ARGUMENTS}',
        f"Thought: maybe {DRAFT}, or not.\n{SPELLINGS[0]}",
        f'I saw {{"id": 1}}.\n{xml(LEEK[0], **LEEK[1])}',
        xml(LEEK[0], **LEEK[1]).replace("</parameter>\n", ""),
        xml(LEEK[0], **LEEK[1]).replace("\n", "\r\n"),
        xml(LEEK[0], **LEEK[1]).replace("\n", ""),
    ],
)
def test_the_call_is_found(action):
    assert parse_call(action, SCHEMAS) == LEEK


@pytest.mark.parametrize(
    "action",
    [
        xml("get_code"),
        "[TOOL_CALLS]get_code[ARGS]{}",
        "<|channel|>commentary to=functions.get_code <|constrain|>json<|message|>{}<|call|>",
        "Action: get_code\nAction Input:",
        "Action: get_code\nAction Input: None\nObservation: 7",
        "Thought: look it up.\nAction: get_code",
    ],
)
def test_a_call_may_have_no_arguments(action):
    assert parse_call(action, SCHEMAS) == ("get_code", {})


@pytest.mark.parametrize(
    "action",
    [
        f"I might write {DRAFT} but the bed is full.\n</think>\n\nI will plant nothing.",
        f"{DRAFT}\n</think>",
        f"Well. <think>{DRAFT}",
        f"[THINK]{DRAFT}",
        ANALYSIS,
        f"{ANALYSIS}<|channel|>final<|message|>Nothing.<|return|>",
        f"analysisMaybe {DRAFT}.assistantfinalNothing.",
        f"Thought: maybe {DRAFT}.\nFinal Answer: nothing.",
        f"Thought: maybe {DRAFT}.\nAction: wait",
        f"Thought: maybe {DRAFT}, but no.",
        xml(LEEK[0], **LEEK[1]).partition("<parameter=rows")[0],
        xml(LEEK[0], **LEEK[1]).partition("ek")[0],
        "Action: plant\nAction Input: 3",
        '[TOOL_CALLS]plant[ARGS]{"rows": NaN}',
    ],
)
def test_a_rejected_or_unfinished_call_is_none(action):
    with pytest.raises(MalformedCallError):
        parse_call(action, SCHEMAS)


CODE = "```python\napis.garden.plant(name='fennel')\n```"
OPENING_TAGS = [
    *("<think>", "<thinking>", "<thought>", "<reasoning>", "<seed:think>", "[THINK]", "◁think▷"),
    *("<|begin_of_thought|>", "<|channel|>analysis<|message|>", "analysis"),
]


@pytest.mark.parametrize("tag", OPENING_TAGS)
@pytest.mark.parametrize("aside", ["", "The format is <x:thought>why</x:thought>, then: "])
def test_nothing_in_unclosed_reasoning_is_an_answer(tag, aside):
    for draft in (*SPELLINGS, CODE, "Action: go to bed 1", "<action>go to bed 1</action>"):
        assert final_answer(f"{tag}Hm. {aside}\n{draft}") == ""


@pytest.mark.parametrize(
    "reasoning", ["<think>Hm.</thinking>", "<think>Use <thought> tags?</think>", "<think>" * 2]
)
def test_reasoning_with_unmatched_tags_still_ends(reasoning):
    assert parse_call(f"{reasoning}</think>{SPELLINGS[0]}", SCHEMAS) == LEEK
    assert parse_call(f"<think>Hm.</thinking>{SPELLINGS[0]}", SCHEMAS) == LEEK


@pytest.mark.parametrize(
    "rest",
    ["\nBut wait, the bed may be", "\nNo. First,", "\nHm...", "\n不过我需要先", "\nNo.\n</thi"],
)
def test_an_action_in_untagged_reasoning_that_stops_short_is_only_quoted(rest):
    for draft in SPELLINGS:
        for action in (f"Okay, I could write\n{draft}{rest}", f"Maybe {draft} {rest.strip()}"):
            with pytest.raises(MalformedCallError, match="stops in mid-sentence"):
                parse_call(action, SCHEMAS)
    for draft in (CODE, "<code>print(1)</code>"):
        assert code_in(f"Okay, I could write\n{draft}{rest}") == ""
    for draft in ("Action: go to bed 1", "<action>go to bed 1</action>"):
        assert quotes_command(f"Okay, I could write\n{draft}{rest}")


@pytest.mark.parametrize(
    "form",
    [
        "I will do it.\n{}",
        "I will do it.\n{}\nThat should work.",
        "I will do it.\n{}\nPAUSE",
        "I will do it.\n{}\nConfidence: high",
        "I will do it.\n{}\nObservation: it is done, and",
        "I will do it.\n{}\nThought: next I",
        "I will do it.\n{}\nand then wait<|im_end|>",
        "Hm.</think>I will do it.\n{}\nand then wait",
    ],
)
def test_an_action_with_finished_prose_around_it_runs(form):
    assert parse_call(form.format(SPELLINGS[0]), SCHEMAS) == LEEK
    assert code_in(form.format(CODE)) == "apis.garden.plant(name='fennel')"
    assert not quotes_command(form.format("Action: go to bed 1"))


def test_an_action_that_ends_with_a_word_is_not_cut_off():
    react = 'Thought: I saw {"id": 1} (twice).\nAction: get_code\nAction Input: None'
    assert parse_call(react, SCHEMAS) == ("get_code", {})
    assert not quotes_command("My last action: look\nNow the bed. **Action:** go to bed 1")
    assert code_in(script := 'fence = "```a```"\nfence') == script
    assert code_in("Let me look.\n```python\nplants") == "plants"


def test_two_calls_are_refused_in_any_format():
    twice = [f"{action}\n{action}" for action in SPELLINGS if not action.startswith("plant")]
    for action in [*twice, f"{HARMONY_CALL}<|start|>assistant{HARMONY_CALL}"]:
        with pytest.raises(MalformedCallError, match="one tool call at a time"):
            parse_call(action, SCHEMAS)


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ({"type": "string"}, "17", "17"),
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, '{"a": 1}', '{"a": 1}'),
        ({"type": "string"}, "  two\nlines\n", "  two\nlines\n"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/zip"}, "12345", "12345"),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "5", "5"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "array"]}, '["a"]', ["a"]),
        ({"type": "boolean"}, "True", True),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "integer"}, "three", "three"),
        ({}, "3", 3),
        ({"type": [{}], "anyOf": 1, "enum": 2, "$ref": "#"}, "3", 3),
    ],
)
def test_bare_values_take_their_declared_type(field, text, value):
    schema = {"oneOf": [{"properties": {"x": field}}], "$defs": {"zip": {"type": "string"}}}
    assert parse_call(xml("f", x=text), {"f": schema}).arguments == {"x": value}


MARKERS = [
    *("<think>", "</think>", "<|im_end|>", "</s>", "<|channel|>", "<tool_call>", "</function>"),
    *("[TOOL_CALLS]f[ARGS]", "Action: ", "Action Input: ", "Observation: ", "<function=f>"),
    *("assistantfinal", "to=functions.f", '{"name"', *"\n\"'\\,:{}a "),
]


@given(st.lists(st.sampled_from(MARKERS), max_size=8).map("".join))
def test_markers_in_an_argument_are_text(text):
    for action in [*spellings("plant", {"name": text}), xml("plant", name=text)]:
        for reasoning in ("", f"{DRAFT}\n</think>\n"):
            assert parse_call(reasoning + action, SCHEMAS) == ("plant", {"name": text}), action


@given(st.lists(st.sampled_from([*MARKERS, "<parameter=a>", "</parameter>", "{}"])).map("".join))
def test_any_text_is_a_call_that_reads_back_or_malformed(action):
    with contextlib.suppress(MalformedCallError):
        found = parse_call(action, SCHEMAS)
        assert json.loads(str(found)) == found._asdict()


@pytest.mark.parametrize("text", ["grep '</think>' log", "echo <s>old</s> > a", "analysis report"])
def test_a_command_that_only_mentions_a_marker_stays_whole(text):
    assert final_answer(text) == text
