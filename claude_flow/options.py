"""The options of a run."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_snake
from pydantic_core import core_schema

from claude_flow._model import Model, checked
from claude_flow.errors import InvalidInputError
from claude_flow.process.runners import split_command
from claude_flow.result import AgentExecutionResult

MAX_TASK_BYTES = 10 * 2**20
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_SYNTAX = re.compile(r"&&|\|\||;(?!\S)|(?<!\S)(?:[|&<]|\d?>)|\A\w+=")

Provider = Literal["anthropic", "openai", "openrouter", "gemini", "ollama", "onnx"]
OutputFormat = Literal["text", "json", "markdown"]
Backend = Literal["embedded", "agentic-flow"]
Verdict = bool | tuple[bool, str | None]


def _name(value: str) -> str:
    if not value.strip() or len(value) > 256 or not value.isprintable():
        raise ValueError("must be 1 to 256 printable characters")
    return value


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _url(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or not value.isprintable():
        raise ValueError("must be a URL such as http://localhost:8080/v1")
    return value


def _path(value: Any) -> Any:
    if isinstance(value, str | Path) and (value == "" or "\0" in str(value)):
        raise ValueError("must be the path of a file")
    return value


Name = Annotated[str, AfterValidator(_name)]
# JSON and JavaScript do not tell 5 from 5.0.
Whole = Annotated[
    StrictInt, BeforeValidator(lambda n: int(n) if type(n) is float and n % 1 == 0 else n)
]
Count = Annotated[Whole, Field(ge=1)]
RetrievalK = Annotated[Whole, Field(ge=0, le=100)]
Confidence = Annotated[StrictFloat, Field(ge=0, le=1)]
# As pydantic's `InstanceOf`, which also builds the class's whole schema and slows every start.
_INSTANCE = GetPydanticSchema(lambda kind, _: core_schema.is_instance_schema(kind))

Verifier = Callable[[AgentExecutionResult], Verdict | Awaitable[Verdict]]
Check = Verifier | list[str]
"""A function, or a command's arguments."""
_Command = str | Path | Sequence[str | Path]
Texts = list[Annotated[str, BeforeValidator(_path_as_text), BeforeValidator(_path)]]


def _are_several(verify: Any) -> bool:
    """A list of plain words is one command. `["pytest -q", "ruff check"]` is two."""
    if not isinstance(verify, list | tuple) or not verify:
        return False
    if not all(isinstance(each, str | Path) for each in verify):
        return True
    return " " in str(verify[0]) and "/" not in str(verify[0]).partition(" ")[0]


def parse_check(check: Any) -> Any:
    if callable(check):
        return check
    try:
        args = split_command(check)
    except (TypeError, ValueError) as error:
        raise ValueError(f"must be a function or a command ({error})") from None
    if not "".join(args).strip() or "\0" in "".join(args):
        raise ValueError("must be a function or a command")
    unquoted = _QUOTED.sub("x", check) if isinstance(check, str) and args != [check] else ""
    if found := _SHELL_SYNTAX.search(unquoted):
        raise ValueError(
            f"runs without a shell, so `{found[0].strip()}` would be an argument. For several "
            "checks, repeat --verify or pass a list of commands. For a shell, use sh -c '...'"
        )
    return args


class AgentExecutionOptions(Model):
    """One run. An option left as None takes its value from the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    agent: Annotated[Name, BeforeValidator(_path_as_text)]
    task: str
    context: str | None = None
    files: Texts = Field(default_factory=list)
    instructions: str | None = None
    follow: Annotated[AgentExecutionResult, _INSTANCE] | None = None
    output_type: Any = None
    tools: list[Callable[..., object]] = Field(default_factory=list)
    max_turns: Annotated[Count, Field(le=1000)] = 25
    workspace: Annotated[str | Path | None, BeforeValidator(_path)] = None
    protect: Texts = Field(default_factory=list)
    allow_edit: Texts = Field(default_factory=list)
    sandbox: StrictBool = True
    allow_read: Texts = Field(default_factory=list)
    allow_write: Texts = Field(default_factory=list)
    allow_env: Texts = Field(default_factory=list)
    allow_network: StrictBool = False
    max_cost: Annotated[StrictFloat, Field(ge=0)] | None = None
    provider: Provider | None = None
    model: Name | None = None
    base_url: Annotated[str, AfterValidator(_url)] | None = Field(default=None, repr=False)
    temperature: Annotated[StrictFloat, Field(ge=0, le=2)] | None = None
    max_tokens: Count | None = None
    output_format: OutputFormat | None = None
    stream: StrictBool = False
    verbose: StrictBool = False
    retry_on_error: StrictBool = False
    timeout: Annotated[StrictFloat, Field(gt=0)] = 300_000

    enable_memory: StrictBool | None = None
    memory_database: Annotated[str | Path | None, BeforeValidator(_path)] = None
    memory_retrieval_k: RetrievalK | None = None
    memory_learning: StrictBool | Literal["verified"] = True
    memory_consolidate_every: Count | None = None
    memory_min_confidence: Confidence | None = None
    memory_domain: Name | None = None
    memory_task_id: Name | None = None
    memory_reflect: StrictBool = False
    memory_scrub: StrictBool | None = None

    verify: Check | str | list[Check] | None = None
    check_timeout: Annotated[StrictFloat, Field(gt=0)] | None = None
    attempts: Annotated[Count, Field(le=100)] = 1

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        outputType = output_type
        maxTurns = max_turns
        allowEdit = allow_edit
        allowRead = allow_read
        allowWrite = allow_write
        allowEnv = allow_env
        allowNetwork = allow_network
        checkTimeout = check_timeout
        maxCost = max_cost
        baseUrl = base_url
        maxTokens = max_tokens
        outputFormat = output_format
        retryOnError = retry_on_error
        enableMemory = enable_memory
        memoryDatabase = memory_database
        memoryRetrievalK = memory_retrieval_k
        memoryLearning = memory_learning
        memoryConsolidateEvery = memory_consolidate_every
        memoryMinConfidence = memory_min_confidence
        memoryDomain = memory_domain
        memoryTaskId = memory_task_id
        memoryReflect = memory_reflect
        memoryScrub = memory_scrub

    @property
    def checks(self) -> list[Check]:
        """Each check, whether `verify` is one or a list of them."""
        verify: Any = self.verify
        return [] if not verify else verify if _are_several(verify) else [verify]

    @field_validator("task", "context", "instructions")
    @classmethod
    def _usable_text(cls, text: str, field: ValidationInfo) -> str:
        try:
            too_large = len(text) > MAX_TASK_BYTES or len(text.encode()) > MAX_TASK_BYTES
        except UnicodeEncodeError:
            raise ValueError("must be valid Unicode") from None
        if too_large:
            raise ValueError("is over the limit of 10 MB")
        if field.field_name == "task" and not text.strip():
            raise ValueError("must not be blank")
        return text

    @field_validator("verify", mode="plain")
    @classmethod
    def _usable_verifier(cls, verify: Any) -> Any:
        if _are_several(verify):
            return list(map(parse_check, verify))
        return None if verify is None else parse_check(verify)

    @field_validator("protect", "allow_edit")
    @classmethod
    def _usable_patterns(cls, patterns: list[str]) -> list[str]:
        for each in patterns:
            if ".." in each.split("/") or each[0] == "#" or each[-1] in "\\!":
                raise ValueError(f"{each!r} is not a pattern inside the workspace")
        return patterns

    @model_validator(mode="after")
    def _limits_have_a_workspace(self) -> Self:
        names = ("protect", "allow_edit", "allow_read", "allow_write", "allow_env", "allow_network")
        if self.workspace is None and (given := [name for name in names if getattr(self, name)]):
            raise ValueError(f"{given[0]} has no effect without a workspace")
        return self

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        """None means "not given", as `undefined` does in JavaScript."""
        if not isinstance(data, Mapping):
            return data
        known = cls.model_fields
        return {k: v for k, v in data.items() if v is not None or to_snake(str(k)) not in known}


class UntypedRunOptions(TypedDict, total=False):
    """All but `output_type`, which an overload of `execute` names to type the result."""

    agent: str | Path
    task: str
    context: str | None
    files: Sequence[str | Path] | None
    instructions: str | None
    follow: AgentExecutionResult | None
    tools: Sequence[Callable[..., object]] | None
    max_turns: int | None
    workspace: str | Path | None
    protect: Sequence[str] | None
    allow_edit: Sequence[str | Path] | None
    sandbox: bool | None
    allow_read: Sequence[str | Path] | None
    allow_write: Sequence[str | Path] | None
    allow_env: Sequence[str] | None
    allow_network: bool | None
    max_cost: float | None
    provider: Provider | None
    model: str | None
    base_url: str | None
    temperature: float | None
    max_tokens: int | None
    output_format: OutputFormat | None
    stream: bool | None
    verbose: bool | None
    retry_on_error: bool | None
    timeout: float | None
    enable_memory: bool | None
    memory_database: str | Path | None
    memory_retrieval_k: int | None
    memory_learning: bool | Literal["verified"] | None
    memory_consolidate_every: int | None
    memory_min_confidence: float | None
    memory_domain: str | None
    memory_task_id: str | None
    memory_reflect: bool | None
    memory_scrub: bool | None
    verify: Verifier | _Command | Sequence[Verifier | _Command] | None
    check_timeout: float | None
    attempts: int | None

    outputType: Any
    maxTurns: int | None
    allowEdit: Sequence[str | Path] | None
    allowRead: Sequence[str | Path] | None
    allowWrite: Sequence[str | Path] | None
    allowEnv: Sequence[str] | None
    allowNetwork: bool | None
    checkTimeout: float | None
    maxCost: float | None
    baseUrl: str | None
    maxTokens: int | None
    outputFormat: OutputFormat | None
    retryOnError: bool | None
    enableMemory: bool | None
    memoryDatabase: str | Path | None
    memoryRetrievalK: int | None
    memoryLearning: bool | Literal["verified"] | None
    memoryConsolidateEvery: int | None
    memoryMinConfidence: float | None
    memoryDomain: str | None
    memoryTaskId: str | None
    memoryReflect: bool | None
    memoryScrub: bool | None


class RunOptions(UntypedRunOptions, total=False):
    """The options as keywords, for type checkers. A test keeps them in step with the model."""

    output_type: Any


Options = AgentExecutionOptions | Mapping[str, Any]


def parse_options(options: Options | None, more: Mapping[str, Any]) -> AgentExecutionOptions:
    """An options object or mapping, with keyword arguments laid over it."""
    if isinstance(options, AgentExecutionOptions):
        if not more:
            return options
        options = dict(options)
    if not isinstance(options, Mapping | None):
        raise InvalidInputError("Pass a mapping of options, or keywords: agent=..., task=...")
    replaced = set(map(to_snake, more))
    kept = {k: v for k, v in (options or {}).items() if to_snake(str(k)) not in replaced}
    return checked(AgentExecutionOptions, kept | dict(more))
