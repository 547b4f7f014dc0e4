"""A planner, a coder and a reviewer: python pipeline.py GOAL"""

import sys

from pydantic import BaseModel

from claude_flow import AgentExecutor


class Plan(BaseModel):
    steps: list[str]


class Review(BaseModel):
    approved: bool
    objections: str


goal = sys.argv[1]
executor = AgentExecutor()


def review(draft):
    result = executor.execute(
        agent="reviewer",
        task=f"Review this answer to the task: {goal}",
        context=draft.output,
        output_type=Review,
        attempts=2,
    )
    verdict = result.raise_for_error().parsed
    return verdict.approved, verdict.objections


plan = executor.execute(
    agent="planner", task=f"Plan this task: {goal}", output_type=Plan, attempts=2
)
steps = "\n".join(plan.raise_for_error().parsed.steps)
code = executor.execute(
    agent="coder",
    task=goal,
    context=f"Follow this plan:\n{steps}",
    verify=review,
    attempts=3,
    enable_memory=False,
)
print(code.raise_for_error().output)
