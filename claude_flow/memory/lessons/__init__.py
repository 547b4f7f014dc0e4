"""Lessons: what earlier tasks were, and what worked or went wrong."""
