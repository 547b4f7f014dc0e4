"""One agent run against an instant provider: the bare CLI, the JS executor and ours."""

import os
import subprocess
from functools import partial

from claude_flow import AgentExecutor, ReasoningBank
from claude_flow.memory.lessons import learning
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.testing import ScriptedProvider
from tests.benchmarks.harness import median_of, medians, milliseconds
from tests.prepare import js_executor

ROUNDS = 21
ANSWER = "Use find with -name to select the files, and pass them to xargs. " * 8
JS = """
import { createInterface } from 'node:readline';
const executor = new (await import(process.argv[1])).AgentExecutor();
for await (const task of createInterface({ input: process.stdin })) {
  console.log((await executor.execute({ agent: 'coder', task })).success);
}"""


def remember(bank, task):
    """Memory's part of one run."""
    used = [lesson.id for lesson in bank.retrieve(task)]
    run = Trajectory(task_id=task, agent="a", task=task, answer=ANSWER, success=True, used=used)
    bank._learn(learning.compact(run, scrubbing=True))
    bank._count_task(20)


def measure(bench):
    (bench.folder / "node_modules").symlink_to(bench.dist.parents[1])
    with ScriptedProvider(ANSWER) as model:
        place = {"cwd": bench.folder, "env": os.environ | model.env}
        command = ["node", "--input-type=module", "--eval", JS, js_executor().as_uri()]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **place
        ) as js:

            def bare(task):
                command = ["node", bench.dist / "cli-proxy.js", "--agent", "coder", "--task", task]
                subprocess.run(command, capture_output=True, check=True, **place)

            def theirs(task):
                print(task, file=js.stdin, flush=True)
                assert js.stdout.readline() == "true\n"

            def ours(provider, semantic):
                executor = AgentExecutor(settings=bench.folder / "settings.json", **place)
                os.environ["CLAUDE_FLOW_SEMANTIC"] = str(int(semantic))
                executor.initialize_memory(bench.bank(10_000))
                executor.get_memory_stats()
                del os.environ["CLAUDE_FLOW_SEMANTIC"]
                options = {"agent": "coder", "provider": provider}
                return lambda task: executor.execute(options, task=task).raise_for_error()

            calls = [
                bare,
                theirs,
                ours("anthropic", False),
                ours("anthropic", True),
                ours("openrouter", False),
            ]
            # The JS executor hands its task to a shell, so it gets letters only.
            tasks = [
                "".join(c for c in query if c.isalpha() or c == " ") for query in bench.queries
            ]
            samples = [[milliseconds(call, task) for call in calls] for task in tasks[: ROUNDS + 1]]
    base, js_time, keyword, semantic, proxied = medians(samples[1:])

    bench.compare("Warm call, memory on", keyword, "bare CLI", base, at_most=1.15)
    bench.compare("Warm call, semantic memory on", semantic, "bare CLI", base, at_most=1.15)
    bench.compare("Warm call, memory on", keyword, "JS executor", js_time, chart=True)
    bench.compare("Warm call on a proxied provider", proxied, "bare CLI, direct", base, at_most=1.6)

    bank = ReasoningBank(bench.bank(10_000), semantic=False)
    per_task = median_of(partial(remember, bank), bench.queries)
    bench.compare("Keyword recall, learn and count", per_task, "bare CLI", base, at_most=0.02)
