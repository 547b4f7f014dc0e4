"""Lessons and notes in one SQLite file. Nothing here starts a process or needs Node."""
