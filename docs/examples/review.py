"""Reviews a branch in CI: python review.py origin/main"""

import subprocess
import sys

from pydantic import BaseModel, Field

from claude_flow import AgentExecutor


class Problem(BaseModel):
    file: str
    explanation: str
    blocking: bool = Field(description="True for a bug or a security flaw, false for style.")


class Review(BaseModel):
    problems: list[Problem]


diff = subprocess.check_output(["git", "diff", f"{sys.argv[1]}...HEAD"]).decode(errors="replace")
if not diff:
    sys.exit(0)

result = AgentExecutor().execute(
    agent="reviewer",
    task="Review this diff. Report only problems in the lines that it changes.",
    context=diff,
    output_type=Review,
    attempts=2,
    retry_on_error=True,
    max_cost=0.25,
)
if not result.success:
    sys.exit(f"The review could not be made: {result.error}")

for problem in result.parsed.problems:
    print("error" if problem.blocking else "advice", f"in {problem.file}: {problem.explanation}")
sys.exit(1 if any(problem.blocking for problem in result.parsed.problems) else 0)
