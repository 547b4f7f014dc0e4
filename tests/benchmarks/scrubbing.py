"""Secrets missed, code changed and time taken: `python -m tests.benchmarks.scrubbing`.

The method is in docs/scrubbing.md.
"""

import argparse
import subprocess
import sys
import sysconfig
import zlib
from collections import Counter
from pathlib import Path
from time import process_time
from types import ModuleType

from claude_flow import scrub
from claude_flow._files import cache_dir
from tests.benchmarks.secret_matrix import HOSTILE, cases, survives
from tests.support import ROOT

FIRST_RELEASE = "2f1f50d"
MEGABYTE = 2**20
ORDINARY = {
    "A sentence": "Fix the rounding of totals in the invoice export, and add a test for it.",
    "A sentence that names a token": "Upload retries stop after the token expires at 12:30.",
    "A sentence with a mail address": "Send the report to ada@example.org when the job is done.",
    "4 KB of Python": Path(argparse.__file__).read_text()[20_000:24_096],
}


def first_release():
    source = subprocess.check_output(
        ["git", "show", f"{FIRST_RELEASE}:claude_flow/memory/scrub.py"], cwd=ROOT, text=True
    )
    module = sys.modules["first_scrub"] = ModuleType("first_scrub")
    exec(source, module.__dict__)
    return module.scrub


def table(*titles):
    print(f"\n| {' | '.join(titles)} | Now | First release |\n|{'---|' * (len(titles) + 2)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def misses(scrubbers):
    table("Part", "Values", "Cases")
    for part, held_out in (("Tuned on", False), ("Held out", True)):
        totals, missed = Counter(), Counter()
        for kind, value, text in cases(held_out=held_out, seed=1 + held_out):
            totals[kind] += 1
            missed.update((kind, each) for each in scrubbers if survives(value, text, each(text)))
        for kind, total in totals.items():
            shares = (f"{missed[kind, each] / total:.1%}" for each in scrubbers)
            row(part, kind, f"{total:,}", *shares)


def held_out_files(root, pattern):
    """Half of the top-level packages, by a hash of the name. The rules were tuned on the rest."""
    for path in sorted(root.rglob(pattern)):
        parts = path.relative_to(root).parts
        is_held_out = zlib.crc32(parts[0].encode()) % 2 and "site-packages" not in parts
        if is_held_out and path.is_file() and path.stat().st_size <= MEGABYTE:
            yield path.read_text(errors="replace")


def changes(scrubbers):
    modules = max(cache_dir().glob("agentic-flow-*/node_modules"))
    bodies = {
        "Python's standard library": (Path(sysconfig.get_path("stdlib")), "*.py"),
        "Python dependencies": (Path(sysconfig.get_path("purelib")), "*.py"),
        "JavaScript and TypeScript": (modules, "*.[jt]s"),
    }
    table("Code", "Lines")
    for name, place in bodies.items():
        total, changed, secrets = 0, Counter(), Counter()
        for text in held_out_files(*place):
            lines = text.split("\n")
            total += len(lines)
            for each in scrubbers:
                original = set(lines)
                new = [line for line in each(text).split("\n") if line not in original]
                changed[each] += len(new)
                secrets[each] += sum("[SECRET]" in line or "[PASSWORD]" in line for line in new)
        row(name, f"{total:,}", *(f"{changed[each]:,} ({secrets[each]:,})" for each in scrubbers))


def seconds(scrubber, text, repeats=1):
    start = process_time()
    for _ in range(repeats):
        scrubber(text)
    return (process_time() - start) / repeats


def speed(scrubbers):
    table("Text")
    for name, text in ORDINARY.items():
        best = (min(seconds(each, text, 200) for _ in range(9)) for each in scrubbers)
        row(name, *(f"{time * 1e6:.0f} µs" for time in best))
    for size, name in ((MEGABYTE // 4, "256 KB"), (MEGABYTE, "1 MB")):
        texts = [unit * (size // len(unit)) for unit in HOSTILE]
        worst = (max(seconds(each, text) for text in texts) for each in scrubbers)
        row(f"The slowest of {len(texts)} hostile texts, {name}", *(f"{s:.1f} s" for s in worst))


if __name__ == "__main__":
    sections = {"misses": misses, "changes": changes, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    for section in parser.parse_args().only:
        sections[section]([scrub, first_release()])
