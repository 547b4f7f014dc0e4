"""One memory for a team: a log on PostgreSQL, which each copy pushes to and pulls from."""
