from .notes.board import MemoryStore as MemoryStore
from .notes.note import MemoryEntry as MemoryEntry
