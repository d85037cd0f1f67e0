"""The world spec format. `world.schema.json` is generated from these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Expression = Annotated[str, Field(description="An expression.")]
Value = Annotated[Any, Field(description="An expression, a literal, or a list or mapping of them.")]
Template = Annotated[str, Field(description="Text with `{expression}` fields.")]
Notation = Literal["python", "yaml", "labelled", "text"]
RefusalCode = Literal[
    "not_found", "forbidden", "duplicate", "insufficient", "wrong_state", "invalid", "limit_reached"
]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Collection(_Part):
    key: str = Field("id", description="The field that tells records apart.")
    noun: str | None = Field(None, description="What messages call a record.")
    id_format: str | None = Field(None, description="For new keys, such as `ORD-{n}`; else `n`.")
    first_id: int | None = Field(None, ge=0, description="The least `n` that a new key takes.")
    id_digits: int = Field(0, ge=0, le=64, description="Pads `n` with zeros, as text.")
    new_ids: list[int | str] = Field([], description="Keys to give out before any others.")
    open: bool = Field(False, description="Whether an unknown key finds an invented record.")
    lenient: bool = Field(False, description="Whether replies replace values that do not fit them.")
    records: list[dict[str, Any]] = Field([], description="Literal records that tasks start with.")


class _Step(_Part):
    each: Expression | None = Field(None, description="Repeat for each `item`, with its `index`.")
    if_: Expression | None = Field(None, alias="if")


class _Binding(_Step):
    as_: Identifier | None = Field(None, alias="as", description="A name for the result.")


class _Refusing(_Part):
    about: Template | None = Field(None, description="What the error message is about.")
    error: Template | None = Field(None, description="An exact message, instead of the model's.")
    reply: Value = Field(None, description="The whole reply, instead of an error with a message.")


class Get(_Binding, _Refusing):
    """Finds one record, by `key` or as the first that `where` accepts, or refuses: `not_found`."""

    get: str
    key: Value = None
    where: Expression | None = None

    @model_validator(mode="after")
    def _has_a_way_to_look(self) -> Self:
        if self.key is None and self.where is None:
            raise ValueError("`get` needs `key` or `where`")
        return self


class Find(_Binding):
    """Lists the records that `where` accepts, and searches their `fields` for `query`."""

    find: str
    where: Expression | None = None
    query: Expression | None = None
    fields: list[str] | None = None
    sort: str | None = Field(None, description="A field; `-field` sorts downwards.")
    rank: bool = Field(False, description="Let `query` order the records, and leave none out.")


class Page(_Binding):
    """Gives one page of a list, as `items`, `page`, `pages`, `total` and `has_more`."""

    page: Expression
    number: Value = 1
    size: Value = 10


class Require(_Step, _Refusing):
    """Refuses the call with `code`, unless the condition holds."""

    require: Expression
    code: RefusalCode = "invalid"


class Let(_Step):
    let: dict[Identifier, Value]


class Create(_Binding, _Refusing):
    """Adds a record, with a new key unless `values` has one. A taken key is a `duplicate`."""

    create: str
    values: Value = {}


class Update(_Step):
    """Changes a record or a list of them, each as `it`. A field may be a path: `address.{x}`."""

    update: Expression
    set: Value


class Delete(_Step):
    delete: Expression


class Login(_Binding, _Refusing):
    """Gives a token for the first account that `where` accepts, or refuses: `bad_credentials`."""

    login: str
    where: Expression
    realm: str = ""


class Authenticate(_Binding, _Refusing):
    """Gives the account that holds a token, or refuses: `unauthorized`."""

    authenticate: Expression
    realm: str = ""


class Logout(_Step):
    logout: Expression


class Finish(_Step):
    """Ends the episode, with the agent's answer."""

    finish: Value


_STEPS = "get find page require let create update delete login authenticate logout finish"


def _step_kind(step: Any) -> str | None:
    keys = step if isinstance(step, dict) else getattr(step, "model_fields_set", ())
    return next((kind for kind in _STEPS.split() if kind in keys), None)


Step = Annotated[
    Annotated[Get, Tag("get")]
    | Annotated[Find, Tag("find")]
    | Annotated[Page, Tag("page")]
    | Annotated[Require, Tag("require")]
    | Annotated[Let, Tag("let")]
    | Annotated[Create, Tag("create")]
    | Annotated[Update, Tag("update")]
    | Annotated[Delete, Tag("delete")]
    | Annotated[Login, Tag("login")]
    | Annotated[Authenticate, Tag("authenticate")]
    | Annotated[Logout, Tag("logout")]
    | Annotated[Finish, Tag("finish")],
    Discriminator(
        _step_kind,
        custom_error_type="unknown_step",
        custom_error_message=f"a step needs one of these keys: {_STEPS.replace(' ', ', ')}",
    ),
]


class Summary(_Part):
    """The event that a successful call's message reports, in place of the call's last effect."""

    verb: Literal["created", "updated", "deleted", "sent", "added", "removed"]
    about: Template


class Tool(_Part):
    description: str = ""
    input: dict[str, Any] = Field({}, description="A JSON Schema, or just its properties.")
    output: dict[str, Any] | None = Field(None, description="The same. Undeclared fields are cut.")
    steps: list[Step] = []
    reply: Value = None
    summary: Summary | None = None
    plain: bool = Field(False, description="Print a reply that is a string without its quotes.")
    notation: Notation | None = Field(
        None, description="Print a mapping or a list so, not as JSON."
    )
    lenient: bool = Field(False, description="Leave missing and mistyped arguments to the steps.")


class Call(_Binding):
    """A step of a solution. `as` names its parsed reply."""

    call: str
    args: Value = {}


class Allow(_Part):
    """Permits changes of one kind. One of `create`, `update` and `delete` names the collection."""

    create: str | None = None
    update: str | None = None
    delete: str | None = None
    where: Expression | None = Field(None, description="Which records, each as `it`.")
    fields: list[str] | None = Field(None, description="Which fields an update may change.")
    most: Value = Field(None, description="How many records. Default: 1 for `create`, else any.")

    @model_validator(mode="after")
    def _names_one_change(self) -> Self:
        if [self.create, self.update, self.delete].count(None) != 2:
            raise ValueError("name exactly one of `create`, `update` and `delete`")
        return self


class TaskTemplate(_Part):
    difficulty: float = Field(0.5, ge=0, le=1)
    split: Literal["train", "test"] | None = Field(None, description="Default: both.")
    constants: dict[Identifier, Any] = Field({}, description="Literal values for this template.")
    setup: list[Step] = []
    instruction: Template | Annotated[list[Template], Field(min_length=1)] = Field(
        description="One phrasing, or several to draw from."
    )
    checks: list[Expression] | dict[str, Expression] = Field(
        [], description="What must hold in the final state: a list, or each under its description."
    )
    answer: Expression | None = Field(None, description="What a `finish` step must be given.")
    allow: list[Allow] = Field([], description="Any change beyond these is damage, and loses.")
    solution: list[Call] = Field(min_length=1)
    free: list[str] = Field(
        [], description="Arguments, as TOOL.ARGUMENT, that may differ from the solution's."
    )

    @property
    def check_expressions(self) -> list[str]:
        return list(self.checks.values()) if isinstance(self.checks, dict) else self.checks

    @model_validator(mode="after")
    def _has_a_goal(self) -> Self:
        if not self.checks and self.answer is None:
            raise ValueError("a task needs `checks` or an `answer`")
        return self


def _without_notes(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    return {key: value for key, value in document.items() if not str(key).startswith("x-")}


class Spec(_Part):
    """A tool world. Top-level keys that start with `x-` are ignored: keep YAML anchors there."""

    model_config = ConfigDict(
        title="maskworld world spec", json_schema_extra={"patternProperties": {"^x-": {}}}
    )

    version: Literal[1, 2] = Field(description="2 is YAML 1.2. 1 keeps the numbers of YAML 1.1.")
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")
    description: str = ""
    include: list[str] = Field([], description="Files beside this one that add to its sections.")
    intro: str = Field("", description="Shown before each task's instruction.")
    error_reply: str | None = Field(None, description="For errors, with `{code}` and `{message}`.")
    http_errors: bool = Field(False, description="Print each error as a status code and a message.")
    lenient_arguments: bool = Field(
        False, description="Ignore unknown arguments, and convert between text and numbers."
    )
    apps: dict[Identifier, str] = Field(
        {}, description="Each app's description. Its tools are named `APP__API` or `APP_API`."
    )
    api_docs: bool = Field(False, description="Offer the `api_docs` tools to JSON calls too.")
    today: Expression | None = Field(None, description="The ISO date that Python actions see.")
    strict_judging: bool = Field(
        False, description="Damage loses even if undone, and a loss is explained in `info`."
    )
    lasting_faults: bool = Field(
        False, description="An expired token stays expired, and a timed-out call may take effect."
    )
    constants: dict[Identifier, Any] = {}
    collections: dict[Identifier, Collection] = {}
    tools: dict[str, Tool] = Field(min_length=1)
    schemas: dict[str, dict[str, Any]] = Field({}, description="For `$ref: '#/schemas/NAME'`.")
    data: list[Step] = Field([], description="Steps that generate each task's records.")
    on_reset: list[Step] = Field([], description="Steps that run as each episode starts.")
    tasks: dict[str, TaskTemplate] = {}
    composed_tasks: float = Field(
        0, ge=0, le=1, description="The share of tasks that are composed from the tools."
    )

    _drop_notes = model_validator(mode="before")(_without_notes)
