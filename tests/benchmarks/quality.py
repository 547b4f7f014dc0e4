"""Does recall find the right lesson, and keep silent when there is none?"""

import shutil
from statistics import mean

from claude_flow import ReasoningBank

PADDED_SIZE = 10_000


def measure(bench):
    for name in ("nl2bash", "webarena"):
        path, corpus = bench.folder / f"{name}.db", bench.read(f"{name}/corpus.jsonl")
        with ReasoningBank(path, semantic=True) as bank:
            source = {bank.add(row["text"], row["text"]): row["id"] for row in corpus}
        rows = bench.read(f"{name}/queries.jsonl")
        queries = [row for row in rows if row["relevant"]]
        hit_rates(bench, f"{name}, {len(corpus)} lessons", path, queries, source, peer=True)
        if name != "nl2bash":
            continue
        silence(bench, "another field's queries", path, bench.read("webarena/queries.jsonl"))
        silence(bench, "its own field's", path, [row for row in rows if not row["relevant"]])

        taken = {row["text"] for row in corpus + rows}
        padding = [text for text in dict.fromkeys(bench.texts) if text not in taken]
        padded = shutil.copy(path, bench.folder / "padded.db")
        with ReasoningBank(padded, semantic=True) as bank:
            for text in padding[: PADDED_SIZE - len(corpus)]:
                bank.add(text, text)
            size = bank.stats().total_memories
        hit_rates(bench, f"{name}, padded to {size:,}", padded, queries, source, peer=False)


def banks(path):
    return {
        "keyword": ReasoningBank(path, semantic=False),
        "semantic": ReasoningBank(path, semantic=True),
    }


def hit_rates(bench, data, path, queries, source, peer):
    def rate(find):
        return mean(
            any(source.get(id) in row["relevant"] for id in find(row["text"])) for row in queries
        )

    theirs = ""
    if peer:
        with bench.upstream("retrieve", path) as ask:
            theirs = f"agentic-flow: {rate(lambda text: ask(text)['ids']):.3f}"
    for method, bank in banks(path).items():
        ours = rate(lambda text, bank=bank: [lesson.id for lesson in bank.retrieve(text)])
        bench.row(f"hit@3 on {data}, {method}", f"{ours:.3f}", theirs)


def silence(bench, kind, path, queries):
    for method, bank in banks(path).items():
        share = mean(not bank.retrieve(row["text"]) for row in queries)
        bench.row(f"Silence on {kind}, {method}", f"{share:.3f}")
