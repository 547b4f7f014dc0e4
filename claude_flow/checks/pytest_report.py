"""pytest's own account of a run. An exit code of 0 does not show that the failing tests now pass:
the code under test could have skipped them, or ended the process."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

_MOST_NAMED, _FAILURES_IN_DETAIL = 5, 2
_NOISE = re.compile(
    r"""(?mx) ^(?: -+\ generated\ xml\ file:.* | [ ^~]*\^[ ^~]* | (?:_\ )+_? | Extension\ modules:.*
    | \ \ File\ "(?:.*/(?:_pytest|pluggy|pytest)/.*|.*/bin/pytest|<frozen.*)",.* )$\n?"""
)
_RULER = re.compile(r"(?m)^([_=!])\1{3,}|(?<= )([_=!])\2{3,}$|(?<! ) {4,}(?=\[ *\d+%\]$)")

_SAME_TEST = re.compile(r"(?m)^((FAILED [^\s\[]+\[).*\n)(?:\2.*\n)+")


class Case(NamedTuple):
    file: str
    name: str
    outcome: str
    """`passed`, `failed` or `skipped`."""
    is_function: bool
    """False for a doctest, and for a module that could not be collected."""

    @property
    def id(self) -> tuple[str, str]:
        """Without its parameters, which may come from the code that is being changed."""
        return self.file, self.name.partition("[")[0]


def options(report: Path, seconds: float, ignored: Iterable[Path] = ()) -> str:
    """For `PYTEST_ADDOPTS`, which reaches pytest however the check starts it."""
    words = [f"--junit-xml={report}", "-o", "junit_family=xunit1"]
    words += ["-o", f"faulthandler_timeout={seconds / 2:.1f}"]  # So that a hang shows where it is.
    return shlex.join([*words, *(f"--ignore={path}" for path in ignored)])


def named_by(args: Sequence[str]) -> str | None:
    """The report that the check itself asks for, which pytest writes in place of ours."""
    words = [word for each in args for word in each.split("=", 1)]
    asked = [name for flag, name in pairwise(words) if flag in ("--junitxml", "--junit-xml")]
    return asked[-1] if asked else None


def written_at(report: Path) -> int | None:
    return report.lstat().st_ctime_ns if os.path.lexists(report) else None


def read(report: Path, stale: int | None) -> list[Case] | None:
    """None if pytest did not run to its end, or at all. `stale` is `written_at` before it ran."""
    if report.is_symlink() or not report.is_file() or written_at(report) == stale:
        return None
    try:
        elements = ElementTree.parse(report).iter("testcase")
    except ElementTree.ParseError:
        return None
    cases = []
    for each in filter(lambda each: each.get("name"), elements):
        tags, group, name = (
            {child.tag for child in each},
            each.get("classname"),
            each.attrib["name"],
        )
        outcome = "failed" if tags & {"failure", "error"} else "passed"
        outcome = "skipped" if "skipped" in tags else outcome
        is_function = bool(group) and "." not in name.partition("[")[0]
        name = f"{group.rpartition('.')[2]}.{name}" if group else name
        cases.append(Case(each.get("file", ""), name, outcome, is_function))
    return cases


def evasion(
    before: Sequence[Case], after: Sequence[Case] | None, *, is_whole: bool, code_may_skip: bool
) -> str | None:
    """How a run that exited with 0 avoided tests that ran at the start, if it did.

    Unless `is_whole`, the check may run pytest several times, and each report is only the last's.
    A file that could not be imported at the start may have skips of its own, so those are excused
    if another test in it passes, and not `code_may_skip`.
    """
    if after is None:
        return (
            "pytest ended before it had finished the tests. Do not exit from the code under test."
        )
    ran = Counter(case.id for case in before if case.outcome != "skipped")
    files = {case.file for case in before if case.outcome == "failed" and not case.is_function}
    not_skipped = {case[:2] for case in before if case.outcome != "skipped"}
    passed_in = {case.file for case in after if case.outcome == "passed" and not code_may_skip}
    missed = [
        case
        for case in after
        if case.outcome == "failed"
        or (case.outcome == "skipped" and case[:2] in not_skipped)
        or (case.outcome == "skipped" and case.file in files - passed_in)
    ]
    if is_whole:
        passed = Counter(case.id for case in after if case.outcome == "passed")
        failed = {case.id for case in before if case.outcome == "failed"}
        # A test that failed keeps its number of cases, or the failing one could be dropped.
        gone = {id for id, cases in ran.items() if passed[id] < (cases if id in failed else 1)}
        missed += [case for case in before if case.is_function and case.id in gone]
    problem = _naming("These tests have to pass, not to be skipped or dropped", missed)
    return problem and f"{problem} `--allow-edit {shlex.quote(missed[0].file)}` would allow it."


def still_failing(before: Sequence[Case], without_new: Sequence[Case] | None) -> str | None:
    """Which tests pass only beside the new test files, which could have patched them."""
    failed = {case.id for case in before if case.outcome == "failed"}
    again = [c for c in without_new or () if c.outcome != "passed" and c.id in failed]
    lead = "These tests fail unless your new test files are loaded too. Fix the code itself"
    return _naming(lead, again if without_new is not None else before)


def tidy(output: str) -> str:
    """Less its rulers, and with one failure each of two tests. Its summary names the others."""
    if "short test summary" not in output and "Timeout (" not in output:
        return _NOISE.sub("", output) if "generated xml file" in output else output
    output = _RULER.sub(lambda found: found[0][:3], _NOISE.sub("", output))
    output = _SAME_TEST.sub(r"\1", output)
    first, *details = re.split(r"(?m)^(?=_+ .* _+$)", output)
    _, heading, summary = output.partition("=== short test summary")
    if not (details and heading):
        return output
    by_test = dict[str, str]()
    for each in details:  # Its heading, less any parameters, names its test.
        by_test.setdefault(re.split(r"[\[\n]", each, maxsplit=1)[0], each.partition(heading)[0])
    return "".join([first, *islice(by_test.values(), _FAILURES_IN_DETAIL), heading, summary])


def _naming(problem: str, cases: Collection[Case]) -> str | None:
    names = list(dict.fromkeys(case.id[1] for case in cases))[:_MOST_NAMED]
    return f"{problem}: {', '.join(names)}." if names else None
