"""Putting the Python functions that an answer rewrites in the place of the old ones.

A small model that cannot quote code exactly in a tool's JSON can often still write the function.
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from claude_flow.workspace.text import Text

_BLOCK = re.compile(r"(?ms)^ *```(?:py|python3?)?[ \t]*\n(.*?)^ *```|^ *```\S+.*?^ *```")
_LONGEST_ANSWER = 100_000

Function = ast.FunctionDef | ast.AsyncFunctionDef


class _Code(NamedTuple):
    lines: list[str]
    body: list[ast.stmt]

    def span(self, node: ast.stmt) -> slice:
        decorators = getattr(node, "decorator_list", ())
        return slice(min(each.lineno for each in (node, *decorators)) - 1, node.end_lineno)

    def text(self, node: ast.stmt) -> str:
        return "".join(self.lines[self.span(node)])

    def functions(self) -> Iterator[Function]:
        """Those at the top, and the methods of the classes there."""
        for node in self.body:
            members = node.body if isinstance(node, ast.ClassDef) else [node]
            yield from (each for each in members if isinstance(each, Function))


def rewritten(answer: str, sources: Mapping[str, str]) -> dict[str, str]:
    """The new text of each source that changes. A name that is defined twice is left alone."""
    found = _BLOCK.findall(answer[:_LONGEST_ANSWER].replace("\r\n", "\n"))
    texts = dict(sources)
    for block in filter(None, (_parsed(textwrap.dedent(each)) for each in found)):
        files = {name: code for name, text in texts.items() if (code := _parsed(text))}
        names = [each.name for code in files.values() for each in code.functions()]
        given = [each.name for each in block.functions()]
        clear = {name for name in given if names.count(name) == given.count(name) == 1}
        for name, code in files.items():
            if old := [each for each in code.functions() if each.name in clear]:
                texts[name] = _merged(code, old, block, set(names))
    return {name: text for name, text in texts.items() if text != sources[name]}


def _merged(file: _Code, old: list[Function], block: _Code, known: set[str]) -> str:
    """New imports and helpers come too. Anything else, such as an example of use, does not."""
    lines, new = list(file.lines), {each.name: each for each in block.functions()}
    for each in reversed(old):
        # From `def` on, so that decorators which the answer leaves out are kept.
        start = file.span(each).start if new[each.name].decorator_list else each.lineno - 1
        indent = file.lines[each.lineno - 1][: each.col_offset]
        lines[start : each.end_lineno] = [_indented(block, new[each.name], indent)]

    used = {node.id for each in new.values() if each.name in known for node in _names(each)}
    helpers = [n for n in block.body if isinstance(n, Function) and n.name in used - known]
    at = file.span(next(n for n in file.body if isinstance(n, Function | ast.ClassDef))).start
    lines[at:at] = [f"{block.text(each)}\n\n" for each in helpers]

    has = {ast.dump(each) for each in file.body}
    imports = [each for each in block.body if _is_new_import(each, has, known)]
    earlier = [each for each in file.body if _is_import(each) and each.lineno <= at]
    at = file.span(earlier[-1]).stop if earlier else at
    lines[at:at] = [*map(block.text, imports), "\n\n" if imports and not earlier else ""]
    return "".join(lines)


def _indented(block: _Code, function: Function, indent: str) -> str:
    """The lines inside a string keep their own spaces, which are part of its value."""
    strings = (n for n in ast.walk(function) if isinstance(n, ast.Constant | ast.JoinedStr))
    inside = {at for each in strings for at in range(each.lineno, each.end_lineno or 0)}
    span, own = block.span(function), block.lines[function.lineno - 1][: function.col_offset]
    return "".join(
        line if at in inside or not line.strip() else indent + line.removeprefix(own)
        for at, line in enumerate(block.lines[span], span.start)
    )


def _names(function: Function) -> Iterator[ast.Name]:
    return (node for node in ast.walk(function) if isinstance(node, ast.Name))


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _is_new_import(node: ast.stmt, has: set[str], defined: set[str]) -> bool:
    names = {each.name for each in getattr(node, "names", ()) if isinstance(each, ast.alias)}
    return _is_import(node) and ast.dump(node) not in has and names.isdisjoint(defined)


def _parsed(source: str) -> _Code | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Code(Text(source).lines(), ast.parse(source).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
