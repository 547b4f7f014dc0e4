"""Run agentic-flow agents from Python, with a memory that carries lessons between runs.

The public API is the names in `__init__.pyi`, and those of `claude_flow.testing`. Each loads on
first use, so that the pytest plugin slows no one's tests.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
