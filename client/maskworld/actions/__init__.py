"""Reads the action in what a policy wrote, for every world and for `CallRepair`.

An action comes from a request, so each pattern here must match in linear time.
The names here are for maskworld's own packages, and may change between releases.
"""

from maskworld.actions._calls import CALL_FORMAT as CALL_FORMAT
from maskworld.actions._calls import MalformedCallError as MalformedCallError
from maskworld.actions._calls import SeveralCallsError as SeveralCallsError
from maskworld.actions._calls import ToolCall as ToolCall
from maskworld.actions._calls import decode_call as decode_call
from maskworld.actions._calls import find_call as find_call
from maskworld.actions._calls import parse_call as parse_call
from maskworld.actions._calls import parse_calls as parse_calls
from maskworld.actions._code import code_in as code_in
from maskworld.actions._cut_off import quotes_call as quotes_call
from maskworld.actions._cut_off import quotes_command as quotes_command
from maskworld.actions._labels import labelled_action as labelled_action
from maskworld.actions._labels import starts_with_label as starts_with_label
from maskworld.actions._reasoning import StoredAction as StoredAction
from maskworld.actions._reasoning import ends_in_reasoning as ends_in_reasoning
from maskworld.actions._reasoning import final_answer as final_answer
from maskworld.actions._reasoning import has_reasoning_tag as has_reasoning_tag
from maskworld.actions._reasoning import opens_reasoning as opens_reasoning
