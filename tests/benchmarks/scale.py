"""100,000 lessons beside 10,000. Growth is linear or better if no ratio passes ten."""

from claude_flow import ReasoningBank
from tests.benchmarks.harness import medians, milliseconds
from tests.benchmarks.lessons import by_cli, consolidating
from tests.benchmarks.runs import remember

SIZES = (10_000, 100_000)


def measure(bench):
    def row(work, small, large, unit="ms", at_most=10):
        bench.compare(
            f"At 100,000: {work}", large, "ours at 10,000", small, unit=unit, at_most=at_most
        )

    for method, semantic in (("keyword", False), ("semantic", True)):
        paths = [bench.bank(size, vectors=semantic) for size in SIZES]
        small, large = (round(p.stat().st_size / n) for p, n in zip(paths, SIZES, strict=True))
        row(f"file size per lesson, {method}", small, large, "bytes", at_most=1)

        starts = medians(
            [x for path in paths for x in by_cli(bench, path, semantic)] for _ in range(7)
        )
        row(f"{method} recall from a new process", *starts[0::2])
        row("its peak memory", *starts[1::2], "MB")

        banks = [ReasoningBank(path, semantic=semantic) for path in paths]
        recalls = [[milliseconds(bank.retrieve, task) for bank in banks] for task in bench.queries]
        row(f"{method} recall, warm", *medians(recalls[50:]))

    banks = [ReasoningBank(bench.bank(size, vectors=False), semantic=False) for size in SIZES]
    tasks = [[milliseconds(remember, bank, task) for bank in banks] for task in bench.queries]
    row("keyword recall, learn and count", *medians(tasks))

    rounds = ([consolidating(bench, size, vectors=False)[0] for size in SIZES] for _ in range(5))
    row("consolidation with little to merge", *medians(rounds))
