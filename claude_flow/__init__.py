"""Run agentic-flow agents from Python, with a memory that carries lessons between runs.

These names, and those of `claude_flow.testing`, are the public API. Each loads on first use, so
that the CLI and the pytest plugin start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from claude_flow.agentic_flow.replies import AgentInfo
    from claude_flow.config import ExecutionConfig, ProviderConfig
    from claude_flow.errors import (
        AgentError,
        ClaudeFlowError,
        InvalidInputError,
        SettingsError,
        StoreError,
    )
    from claude_flow.executor.asynchronous import (
        AsyncAgentExecutor,
        create_executor,
        createExecutor,
    )
    from claude_flow.executor.blocking import AgentExecutor
    from claude_flow.executor.streams import AsyncStream, Stream
    from claude_flow.hooks import HooksManager
    from claude_flow.memory.bank import ReasoningBank
    from claude_flow.memory.models import Memory, MemoryEntry
    from claude_flow.memory.notes import MemoryStore
    from claude_flow.memory.scrub import scrub
    from claude_flow.memory.transfer import export_memory, import_memory
    from claude_flow.models import AgentExecutionOptions, AgentExecutionResult
    from claude_flow.process.runners import Runner, ShRunner, SubprocessRunner
    from claude_flow.settings import ProviderManager, create_provider_manager, createProviderManager

__all__ = [
    "AgentError",
    "AgentExecutionOptions",
    "AgentExecutionResult",
    "AgentExecutor",
    "AgentInfo",
    "AsyncAgentExecutor",
    "AsyncStream",
    "ClaudeFlowError",
    "ExecutionConfig",
    "HooksManager",
    "InvalidInputError",
    "Memory",
    "MemoryEntry",
    "MemoryStore",
    "ProviderConfig",
    "ProviderManager",
    "ReasoningBank",
    "Runner",
    "SettingsError",
    "ShRunner",
    "StoreError",
    "Stream",
    "SubprocessRunner",
    "createExecutor",
    "createProviderManager",
    "create_executor",
    "create_provider_manager",
    "export_memory",
    "import_memory",
    "scrub",
]

_MODULES = {
    "agentic_flow.replies": ("AgentInfo",),
    "config": ("ExecutionConfig", "ProviderConfig"),
    "errors": ("AgentError", "ClaudeFlowError", "InvalidInputError", "SettingsError", "StoreError"),
    "executor.asynchronous": ("AsyncAgentExecutor", "createExecutor", "create_executor"),
    "executor.blocking": ("AgentExecutor",),
    "executor.streams": ("AsyncStream", "Stream"),
    "hooks": ("HooksManager",),
    "memory.bank": ("ReasoningBank",),
    "memory.models": ("Memory", "MemoryEntry"),
    "memory.notes": ("MemoryStore",),
    "memory.scrub": ("scrub",),
    "memory.transfer": ("export_memory", "import_memory"),
    "models": ("AgentExecutionOptions", "AgentExecutionResult"),
    "process.runners": ("Runner", "ShRunner", "SubprocessRunner"),
    "settings": ("ProviderManager", "createProviderManager", "create_provider_manager"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
