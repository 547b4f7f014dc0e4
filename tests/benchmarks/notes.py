"""Notes, beside `MemoryStore` from kaos-harness. Both use WAL with `synchronous = NORMAL`."""

import re
import subprocess
import sys
from statistics import mean

from claude_flow import MemoryStore
from claude_flow._files import cache_dir
from tests.benchmarks.harness import medians, milliseconds

KAOS = "kaos-harness==2.1.1"


def _kaos(path):
    target = cache_dir() / "peers" / KAOS
    if not target.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", target, KAOS], check=True
        )
    sys.path.append(str(target))
    import kaos.memory

    project = kaos.Kaos(str(path))
    return kaos.memory.MemoryStore(project.conn), project.spawn("writer")


def measure(bench):
    theirs, agent = _kaos(bench.folder / "kaos.db")
    ours = MemoryStore(bench.folder / "notes.db")
    ours.write(agent, "The first write makes the tables.")

    def fill(store, start):
        return mean(
            milliseconds(store.write, agent, text) for text in bench.texts[start : start + 500]
        )

    blocks = [(fill(ours, start), fill(theirs, start)) for start in range(0, 10_000, 500)]
    our_write, their_write = map(mean, zip(*blocks, strict=True))
    bench.compare("Note write, scrubbed", our_write, "kaos", their_write, chart=True)

    def search(work, our_queries, their_queries, **goal):
        pairs = zip(our_queries, their_queries, strict=True)
        samples = [(milliseconds(ours.search, a), milliseconds(theirs.search, b)) for a, b in pairs]
        our_time, their_time = medians(samples)
        bench.compare(work, our_time, "kaos", their_time, chart=True, **goal)

    # kaos raises on most sentences as typed, so it gets their words, quoted.
    sentences = bench.queries[:300]
    words = [re.findall("[a-z]+", sentence.lower()) for sentence in sentences]
    any_word = [" OR ".join(f'"{word}"' for word in each) for each in words]
    search("Note search at 10,000, a sentence", sentences, any_word, faster=3)
    two_words = [" ".join(sorted(each, key=len)[-2:]) for each in words]
    search("Note search at 10,000, two words", two_words, two_words)
