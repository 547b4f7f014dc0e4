"""A lesson: a person's advice, or what runs have shown about one task."""
