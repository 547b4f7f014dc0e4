"""Test your own code with no key and no network. The pytest fixtures are in `plugin`."""

from claude_flow.testing.fake import Call, FakeAgent
from claude_flow.testing.provider import Request, Response, ScriptedProvider

__all__ = ["Call", "FakeAgent", "Request", "Response", "ScriptedProvider"]
