"""These types are the vocabulary that client and server share.

Requests refuse unknown fields, so a misspelt setting is an error. Replies ignore them, so an old
client works with a newer server.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Grounding = Literal["checked", "free", "rules"]
Style = Literal["canonical", "varied", "terse", "verbose"]
Split = Literal["train", "test"]
Source = Literal["model", "repaired", "fallback", "rules", "recorded", "guessed"]
FaultKind = Literal["timeout", "rate_limit", "server_error", "expired_token", "slip"]
ActionFormat = Literal["json", "python"]
Info = dict[str, Any]

MAX_ACTION_CHARS = 100_000
MAX_BATCH = 4096
MAX_FORKS = 1024
MAX_NESTING = 64
MAX_GAME_CHARS = 1_000_000
INJECTED_FAULT = "injected fault: "
"""`info["reason"]` starts with this where steering made the action fail. The kind follows."""

EpisodeId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
RequestId = Annotated[
    Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] | None,
    Field(description="A request that repeats this id gets the first reply again."),
]


def _replace_surrogates(text: Any) -> Any:
    """Replace lone surrogates, so that a policy that emits one does not cause an HTTP error."""
    return text.encode(errors="replace").decode() if isinstance(text, str) else text


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Fault(_StrictModel):
    """A fault makes an action fail, at random (`rate`) or at one step (`at_step`).

    With `lost_reply`, the action takes effect even though the policy is told that it failed.
    """

    kind: Literal[FaultKind, "lost_reply"]
    rate: float | None = Field(default=None, ge=0, le=1)
    at_step: int | None = Field(default=None, ge=1)
    tool: str | None = Field(default=None, description="Limits it to one tool or household verb.")

    @model_validator(mode="after")
    def _has_one_trigger(self) -> Self:
        if (self.rate is None) == (self.at_step is None):
            raise ValueError("a fault takes exactly one of `rate` and `at_step`")
        return self


class Steering(_StrictModel):
    """Steering says how observations are worded, and which actions are made to fail."""

    style: Style = "canonical"
    noise: float = Field(default=0, ge=0, le=1, description="The chance of an irrelevant detail.")
    faults: tuple[Fault, ...] = Field(default=(), max_length=64)
    directives: str | None = Field(default=None, max_length=4000)


class Task(_StrictModel):
    """A task has a starting state and a goal, both in the form that `world` defines."""

    version: Literal[1] = 1
    id: str
    world: str
    instruction: str
    state: dict[str, Any]
    goal: dict[str, Any]
    solution: list[str] | None = Field(default=None, description="These actions solve the task.")
    source: str | None = Field(default=None, description="The file that it was imported from.")


class ResetRequest(_StrictModel):
    """A reset starts an episode, on the given `task` or on one that is generated from `seed`."""

    world: str | None = Field(default=None, description="Default: the task's, else `household`.")
    seed: int | None = Field(default=None, ge=0, description="Default: a random one.")
    task: Task | None = None
    grounding: Grounding = "checked"
    steering: Steering | None = None
    max_steps: int = Field(default=50, ge=1)
    episode_id: EpisodeId | None = Field(default=None, description="Set it to make retries safe.")
    strict: bool | None = Field(default=None, description="Default: true for imported tasks.")
    action_format: ActionFormat = Field(
        default="json", description="The syntax of actions in a tool world."
    )
    difficulty: float = Field(default=0.5, ge=0, le=1)
    split: Split = "train"
    temperature: float | None = Field(
        default=None, ge=0, le=100, description="Default: 1 where wording should vary, else 0."
    )
    block_size: int | None = Field(default=None, ge=1, le=128)
    trace: bool = False
    expert_plan: bool = Field(default=False, description="Adds winning actions to each `info`.")
    shaping: float = Field(
        default=0, ge=0, lt=1, description="Reward for each unit of new progress. A win totals 1."
    )


class StepRequest(_StrictModel):
    """A step takes one action in an episode. `step` is its number, counted from 1."""

    episode_id: EpisodeId
    action: Annotated[str, Field(max_length=MAX_ACTION_CHARS), BeforeValidator(_replace_surrogates)]
    step: int | None = Field(default=None, ge=1, description="Set it to make retries safe.")
    steering: Steering | None = Field(default=None, description="Applies from this step on.")
    request_id: RequestId = None


class BatchReset(ResetRequest):
    op: Literal["reset"] = "reset"


class BatchStep(StepRequest):
    op: Literal["step"] = "step"


class BatchClose(_StrictModel):
    op: Literal["close"] = "close"
    episode_id: EpisodeId


BatchItem = Annotated[BatchReset | BatchStep | BatchClose, Field(discriminator="op")]


class ForkRequest(_StrictModel):
    """A fork makes `count` independent copies of an episode, at its current step."""

    episode_id: EpisodeId
    count: int = Field(default=1, ge=1, le=MAX_FORKS)
    request_id: RequestId = None


class ImportRequest(_StrictModel):
    """An import converts the text of an ALFWorld game file into a task."""

    source: str = Field(max_length=4096, description="The file's name, for the task and errors.")
    game: str = Field(max_length=MAX_GAME_CHARS)


class PredictRequest(BaseModel):
    """This asks the model for one observation, outside any episode.

    Unknown fields are ignored, because the paper's scripts also send their own engine's settings.
    """

    state: Any = None
    action: Any = None
    system_prompt: str | None = None
    max_tokens: int = Field(default=768, ge=1, le=8192)
    temperature: float = Field(default=0, ge=0, le=100)


class PredictReply(BaseModel):
    generated_text: str
    usage: dict[str, Any] = {}


class ResetReply(BaseModel):
    episode_id: str
    step: int = 0
    observation: str
    info: Info


class StepReply(BaseModel):
    step: int
    observation: str
    reward: float
    terminated: bool
    truncated: bool
    info: Info


class ForkReply(BaseModel):
    episode_ids: list[str]


class CloseReply(BaseModel):
    episode_id: str
    closed: Literal[True]


class StateReply(BaseModel):
    """This is an episode's hidden state. Do not show it to the policy."""

    step: int
    facts: dict[str, str]
    failed_checks: list[str] = Field(default=[], description="Why a finished episode was lost.")


class Problem(BaseModel):
    """A problem describes an error, with a `code` for programs and a `message` for people."""

    code: str
    message: str
    retry_after: float | None = Field(
        default=None, description="If set, the same request may succeed after this many seconds."
    )


class ErrorReply(BaseModel):
    error: Problem


BatchResult = Annotated[
    StepReply | ResetReply | CloseReply | ErrorReply, Field(union_mode="left_to_right")
]


class BatchReply(BaseModel):
    results: list[BatchResult]


class TranscriptStep(StepReply):
    action: str
    steering: Steering | None = Field(default=None, description="Set if this step changed it.")


class Transcript(BaseModel):
    """A transcript has what the policy saw and did. It holds no goal and no solution."""

    version: Literal[1] = 1
    episode_id: str
    world: str
    task_id: str = Field(description="It is masked until the episode is over.")
    instruction: str
    seed: int
    grounding: Grounding
    steering: Steering
    observation: str
    info: Info
    steps: list[TranscriptStep]


class WorldSummary(BaseModel):
    name: str
    description: str
    model: str


class WorldList(BaseModel):
    worlds: list[WorldSummary]


class _Errors(Protocol):
    def errors(self) -> Sequence[Any]: ...


def explain(error: _Errors) -> str:
    """Return one line that names the first few fields at fault in a validation error."""
    problems = error.errors()
    more = f" (and {len(problems) - 3} more)" if len(problems) > 3 else ""
    return "; ".join(map(_describe, problems[:3]))[:1000] + more


def _describe(problem: Any) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    # Only a misspelt name is quoted. Another value, such as an unknown field's, may be a secret.
    is_wrong_name = problem["type"] in ("string_pattern_mismatch", "literal_error")
    if is_wrong_name and isinstance(value := problem.get("input"), str):
        message += f", not {value[:60]!r}"
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {message}" if field else message
