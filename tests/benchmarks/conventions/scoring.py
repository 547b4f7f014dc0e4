"""MemoryCode's definitions, applied through `ast`. Nothing here knows of the rules' checks."""

import ast
import re


def is_right(answer, definitions):
    """Its code parses, defines something, and no object in it breaks a definition."""
    block = re.search(r"(?s)```\w*\n(.*?)```", answer)
    code = block[1] if block else answer
    try:
        tree = ast.parse(code)
    except SyntaxError:
        return False
    if not _nodes(tree, ast.FunctionDef, ast.ClassDef):
        return False
    return all(_holds(tree, code, kind, wanted) for kind, wanted in definitions)


def _holds(tree, code, kind, wanted):
    if kind == "comment":
        return "#" in code
    if kind == "import":
        return any(a.name == wanted[0] for each in _nodes(tree, ast.Import) for a in each.names)
    if isinstance(wanted, str):
        return all(re.match(wanted, name) for name in _names(tree, kind))
    owner, feature = kind.split()
    return all(_has(node, feature, wanted) for node in _definitions(tree, owner))


def _nodes(tree, *types):
    return [node for node in ast.walk(tree) if isinstance(node, types)]


def _definitions(tree, kind):
    classes = _nodes(tree, ast.ClassDef)
    inside = [node for each in classes for node in _nodes(each, ast.FunctionDef)]
    return {
        "class": classes,
        "function": [node for node in _nodes(tree, ast.FunctionDef) if node not in inside],
        "method": [node for node in inside if not node.name.startswith("__")],
        "constructor": [node for node in inside if node.name == "__init__"],
    }[kind]


def _names(tree, kind):
    if kind == "function argument":
        return [a.arg for node in _definitions(tree, "function") for a in node.args.args]
    if kind == "variable":
        found = _targets(_nodes(tree, ast.Assign, ast.AnnAssign))
        return [each.id for each in found if isinstance(each, ast.Name)]
    if kind == "attribute":
        found = _targets(each for node in _definitions(tree, "constructor") for each in node.body)
        return [each.attr for each in found if isinstance(each, ast.Attribute)]
    return [node.name for node in _definitions(tree, kind)]


def _targets(statements):
    for each in statements:
        if isinstance(each, ast.Assign | ast.AnnAssign):
            for target in getattr(each, "targets", None) or [each.target]:
                yield from getattr(target, "elts", [target])


def _has(node, feature, wanted):
    match feature:
        case "decorator":
            called = (getattr(each, "func", each) for each in node.decorator_list)
            return wanted[0] in (ast.unparse(each).rpartition(".")[2] for each in called)
        case "annotation":
            return bool(node.returns) or any(each.annotation for each in node.args.args)
        case "docstring":
            return bool(ast.get_docstring(node))
    statement = {"try": ast.Try, "assert": ast.Assert}[feature]
    return any(isinstance(each, statement) for each in node.body)
