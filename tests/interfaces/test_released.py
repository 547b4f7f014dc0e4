"""What the first release offered is still there. Its manual's samples run in test_docs.py."""

import hashlib
import json

from tests.interfaces.surface import surface
from tests.support import ROOT

RELEASED = json.loads((ROOT / "tests/data/released/surface.json").read_text())


def accepts_the_same_calls(then, now):
    """The old parameters keep their order, and any new one has a default."""
    then, now = then.split(), now.split()
    added = [each for each in now if each not in then]
    positional = [[each for each in both if "POSITIONAL" in each] for both in (then, now)]
    return (
        set(then) <= set(now)
        and positional[0] == positional[1][: len(positional[0])]
        and all("=" in each or "VAR_" in each for each in added)
    )


def test_every_name_signature_and_flag_remains():
    today = surface()
    assert RELEASED.keys() - today.keys() == set()
    assert [n for n in RELEASED if not accepts_the_same_calls(RELEASED[n], today[n])] == []


def test_the_format_1_sample_is_the_released_one():
    """test_database.py opens it."""
    sample = (ROOT / "tests/data/format-1.sql").read_bytes()
    assert hashlib.sha256(sample).hexdigest()[:16] == "7e02fd2b1169e25e"
