"""all-MiniLM-L6-v2 on ONNX, and the bank's vectors in memory. Needs the `semantic` extra."""

import logging
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from claude_flow._files import model_dir
from claude_flow.memory import lesson_store
from claude_flow.memory.database import Database
from claude_flow.memory.lesson_schema import LESSONS

Vector = NDArray[np.float32]

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_DIMENSIONS = 384
_BATCH = 500
_loading = threading.Lock()
log = logging.getLogger("claude_flow")


class Encoder:
    """The same weights and pooling as agentic-flow uses, so each can read the other's vectors."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        import tokenizers

        for name in _FILES:
            if not (folder / name).exists():
                from huggingface_hub import hf_hub_download

                log.info("Downloading %s of %s to %s", name, _REPOSITORY, folder)
                hf_hub_download(_REPOSITORY, name, revision=_REVISION, local_dir=folder)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / _FILES[0]))
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # A pool gains little on a sentence, and no fork copies it.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            str(folder / _FILES[1]), options, providers=["CPUExecutionProvider"]
        )

    def encode(self, text: str) -> Vector:
        # One text at a time: with int8 weights, a vector depends on the rest of its batch.
        encoded = self._tokenizer.encode(text.encode(errors="replace").decode())
        ids = np.array([encoded.ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        mean = self._session.run(None, feed)[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), dtype="<f4")


def load_encoder() -> Encoder | str:
    """The encoder, or why there is none. Each process tries once."""
    with _loading:
        return _load(model_dir())


@cache
def _load(folder: Path) -> Encoder | str:
    try:
        return Encoder(folder)
    except Exception as error:  # The hub, the tokenizer and the runtime share no base class.
        reason = f"the embedding model did not load: {type(error).__name__}: {error}"
        log.warning("Searching by keyword alone, because %s", reason)
        return reason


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
        self._mutex = threading.RLock()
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
        self._matrix: Vector = np.empty((_BATCH, _DIMENSIONS), np.float32)

    def _load_batch(self) -> bool:
        with self._database.read(LESSONS) as sql:
            if self._epoch != self._database.epoch:
                self._reset()
            rows = lesson_store.vectors_after(sql, self._loaded, 4 * _DIMENSIONS, _BATCH)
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
            grown = np.empty((2 * slot, _DIMENSIONS), np.float32)
            grown[:slot] = self._matrix
            self._matrix = grown
        self._matrix[slot] = vector
