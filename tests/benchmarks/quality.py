"""Does recall find the right lesson, and keep silent when there is none?"""

from statistics import mean

from claude_flow import ReasoningBank

GOALS = {False: (0.66, 0.70), True: (0.79, 0.83)}  # The least hit@3, and the aim.


def measure(bench):
    off_topic = [row["text"] for row in bench.read("webarena/queries.jsonl")]
    for name in ("nl2bash", "webarena"):
        path = bench.folder / f"{name}.db"
        with ReasoningBank(path, semantic=True) as bank:
            source = {
                bank.add(row["text"], row["text"]): row["id"]
                for row in bench.read(f"{name}/corpus.jsonl")
            }
        queries = [row for row in bench.read(f"{name}/queries.jsonl") if row["relevant"]]
        texts = [row["text"] for row in queries]

        def hit_rate(found, queries=queries, source=source):
            pairs = zip(queries, found, strict=True)
            return mean(any(source[id] in row["relevant"] for id in ids) for row, ids in pairs)

        with bench.upstream("retrieve", path) as ask:
            theirs = hit_rate(ask(text)["ids"] for text in texts)
        for semantic, (least, aim) in GOALS.items():
            bank, method = (
                ReasoningBank(path, semantic=semantic),
                "semantic" if semantic else "keyword",
            )
            ours = hit_rate([lesson.id for lesson in bank.retrieve(text)] for text in texts)
            cells = [f"hit@3 on {name}, {method}", f"{ours:.3f}", f"agentic-flow: {theirs:.3f}", ""]
            if name != "nl2bash":
                bench.row(*cells)
                continue
            verdict = "yes" if ours >= aim else "yes; aim **missed**" if ours >= least else "**no**"
            bench.row(*cells, f"≥ {least}, aim {aim:.2f}", verdict)
            silence = mean(not bank.retrieve(text) for text in off_topic)
            verdict = "yes" if silence >= 0.85 else "**no**"
            bench.row(f"Off-topic silence, {method}", f"{silence:.3f}", "", "", "≥ 0.85", verdict)
