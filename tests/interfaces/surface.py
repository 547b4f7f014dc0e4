"""The public surface as data. Run this module to print it, when freezing a release."""

import inspect
import json

import click
from pydantic import BaseModel

import claude_flow
import claude_flow.testing
from claude_flow.cli import cli


def commands(group=cli, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def parameters(function):
    """The signature without its types, as `name:KIND` or `name:KIND=default`."""

    def describe(each):
        plain = isinstance(each.default, str | int | float | tuple | None)
        default = "" if each.default is each.empty else f"={each.default if plain else '...'}"
        name = "_" if each.kind in (each.VAR_KEYWORD, each.POSITIONAL_ONLY) else each.name
        return f"{name}:{each.kind.name}{default}"

    return " ".join(map(describe, inspect.signature(function).parameters.values()))


def members(cls):
    if issubclass(cls, BaseModel):
        yield from ((field, "") for field in cls.model_fields)
    for name in dir(cls):
        ours = any(name in vars(base) and "claude_flow" in base.__module__ for base in cls.__mro__)
        if ours and (name[0] != "_" or name.endswith(("init__", "enter__", "iter__", "next__"))):
            member = getattr(cls, name)
            if not name.startswith("model_"):
                yield name, parameters(member) if inspect.isfunction(member) else ""


def surface():
    found = {}
    for module in (claude_flow, claude_flow.testing):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value) if inspect.isfunction(value) else ""
            if inspect.isclass(value) and not name.endswith("Stream"):
                found |= {f"{path}.{member}": shape for member, shape in members(value)}
    for name, command in commands():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        found[name] = " ".join(f"{each.name}:ARGUMENT" for each in arguments)
        for option in set(command.params) - set(arguments):
            flags = option.opts + option.secondary_opts
            found |= {f"{name} {flag}": "" if option.is_flag else "value:VALUE" for flag in flags}
    return dict(sorted(found.items()))


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
