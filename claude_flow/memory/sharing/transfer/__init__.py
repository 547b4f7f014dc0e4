"""Lessons and notes as versioned JSON Lines, in a stable order so that exports diff well."""
