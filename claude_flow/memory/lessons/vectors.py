"""The bank's vectors in memory. Needs the `semantic` extra."""

from collections.abc import Iterator

import numpy as np

from claude_flow._fork import Mutex
from claude_flow.memory.lessons import lesson_store
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.search.embedding import DIMENSIONS, Encoder, Vector
from claude_flow.memory.sqlite.database import Database

_BATCH = 500


class Similarities:
    """The cosine of one query with every lesson."""

    def __init__(self, cosines: Vector, ids: list[str], slots: dict[str, int]) -> None:
        self._cosines, self._ids, self._slots = cosines, ids, slots

    def of(self, lesson_id: str) -> float:
        slot = self._slots.get(lesson_id, len(self._cosines))
        return float(self._cosines[slot]) if slot < len(self._cosines) else 0

    def above(self, floor: float, batch: int) -> Iterator[list[str]]:
        """Batches of ids, nearest first. Some may have been deleted since they were loaded."""
        slots = np.flatnonzero(self._cosines >= floor)
        slots = slots[np.argsort(-self._cosines[slots])]
        for start in range(0, len(slots), batch):
            yield [self._ids[slot] for slot in slots[start : start + batch]]


class VectorIndex:
    """Loads only what is new, and embeds whatever lacks a vector with our own label."""

    def __init__(self, database: Database, encoder: Encoder) -> None:
        self._database, self._encoder = database, encoder
        self._mutex = Mutex()
        self._reset()

    def compare(self, query: str) -> Similarities:
        vector = self._encoder.encode(query)
        with self._mutex:
            self.fill()
            cosines = self._matrix[: len(self._ids)] @ vector
            return Similarities(cosines, self._ids, self._slots)

    def fill(self) -> None:
        with self._mutex:
            while self._load_batch():
                pass

    def _reset(self) -> None:
        self._epoch, self._loaded = self._database.epoch, 0
        self._ids: list[str] = []
        self._slots: dict[str, int] = {}
        self._matrix: Vector = np.empty((_BATCH, DIMENSIONS), np.float32)

    def _load_batch(self) -> bool:
        with self._database.read(LESSONS) as sql:
            if self._epoch != self._database.epoch:
                self._reset()
            rows = lesson_store.vectors_after(sql, self._loaded, 4 * DIMENSIONS, _BATCH)
            missing = {doc: lesson_store.get(sql, id) for doc, id, blob in rows if blob is None}
        made = {
            doc: self._encoder.encode(lesson.gist if lesson else "").tobytes()
            for doc, lesson in missing.items()
        }
        if made and self._database.writable:
            with self._database.write(LESSONS) as sql:
                for doc, vector in made.items():
                    lesson_store.save_vector(sql, doc, vector)
        for doc, lesson_id, blob in rows:
            self._put(lesson_id, np.frombuffer(blob or made[doc], "<f4"))
            self._loaded = doc
        return len(rows) == _BATCH

    def _put(self, lesson_id: str, vector: Vector) -> None:
        slot = self._slots.setdefault(lesson_id, len(self._ids))
        if slot == len(self._ids):
            self._ids.append(lesson_id)
        if slot == len(self._matrix):
            grown = np.empty((2 * slot, DIMENSIONS), np.float32)
            grown[:slot] = self._matrix
            self._matrix = grown
        self._matrix[slot] = vector
