"""Does memory help a real model? `python -m tests.benchmarks.helps --provider P --model M`

Six made-up conventions that no model can guess. Two tasks teach each one through a failed check,
or one by a person's note. Six other tasks test it, once each.
"""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from claude_flow import AgentExecutor, ReasoningBank
from tests.benchmarks.streams import wilson
from tests.support import local_agent

THINGS = [
    "customers",
    "products",
    "invoices",
    "reviews",
    "coupons",
    "suppliers",
    "refunds",
    "parcels",
]

# The teaching task, the test task, the feedback, and the check.
CONVENTIONS = [
    (
        "Write the SQL to create a table of {}, with two columns.",
        "I need a SQL table for {}. Give the CREATE statement, with two columns.",
        "Table names must start with shop_.",
        r"(?i)create table\W+(if not exists\W+)?shop_\w",
    ),
    (
        "Suggest a git branch name for work on {}.",
        "Name a git branch for fixing the {} page.",
        "Branch names must start with team42/.",
        r"team42/\w",
    ),
    (
        "Write a one-line commit message for adding {}.",
        "Give me a commit message, one line, for removing old {}.",
        "Commit messages must start with [CORE].",
        r"^\W*\[CORE\] ?\w",
    ),
    (
        "Suggest an environment variable name for the limit on {}.",
        "Name the environment variable that holds the timeout for {}.",
        "Environment variable names must start with ZED_.",
        r"\bZED_\w",
    ),
    (
        "Give the REST URL path that lists {}.",
        "Which REST URL path should delete one of the {}?",
        "URL paths must start with /v7/.",
        r"/v7/\w",
    ),
    (
        "Write a short Python function that counts {}.",
        "Define a short Python function to sort {}.",
        "Function names must end with _impl.",
        r"def \w+_impl\(",
    ),
]


def measure(folder, **target):
    local_agent(folder, "brief", "You are a coding assistant. Give only what is asked for.")
    executor, database = AgentExecutor(cwd=folder), folder / "memory.db"

    def run(task, convention, **options):
        *_, feedback, pattern = convention
        result = executor.execute(
            {"agent": "brief", "temperature": 0, "max_tokens": 40, "memory_database": database},
            task=task,
            **{"verify": lambda result: (bool(re.search(pattern, result.output)), feedback)}
            | target
            | options,
        )
        return (
            result if result.error_kind in ("verification", "empty") else result.raise_for_error()
        )

    taught = [
        [run(each[0].format(thing), each, enable_memory=True, attempts=3) for thing in THINGS[:2]]
        for each in CONVENTIONS
    ]
    print(f"Teaching tasks passed: {sum(r.success for t in taught for r in t)} of 12")

    conditions = ("No memory", "Rule pasted in", "Taught by a check", "Taught by a person")
    scores = {name: [] for name in conditions}
    for number, each in enumerate(CONVENTIONS):
        by_note = {
            "enable_memory": True,
            "memory_database": folder / "notes.db",
            "memory_domain": str(number),
        }
        first = run(
            each[0].format(THINGS[0]), each, **by_note, verify=None, memory_learning="verified"
        )
        ReasoningBank(by_note["memory_database"]).feedback(first.task_id, False, each[2])
        tasks = [each[1].format(thing) for thing in THINGS[2:]]
        arms = (
            [run(task, each, enable_memory=False) for task in tasks],
            [run(f"{each[2]}\n\n{task}", each, enable_memory=False) for task in tasks],
            [run(task, each, enable_memory=True, memory_learning=False) for task in tasks],
            [run(task, each, **by_note, memory_learning=False) for task in tasks],
        )
        for passes, results in zip(scores.values(), arms, strict=True):
            passes.append(sum(result.success for result in results))
        print(each[2], [passes[-1] for passes in scores.values()], flush=True)

    total = len(CONVENTIONS) * len(THINGS[2:])
    print("| Condition | First-attempt passes | 95% interval | By convention, of 6 |")
    print("|---|---|---|---|")
    for name, passes in scores.items():
        low, high = wilson(sum(passes), total)
        print(
            f"| {name} | {sum(passes)} of {total} | {low:.0%} to {high:.0%} | {str(passes)[1:-1]} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", required=True)
    parser.add_argument("--model")
    with TemporaryDirectory() as name:
        measure(Path(name), **vars(parser.parse_args()))
