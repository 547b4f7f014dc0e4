"""The table that lessons and rules share with the JS tools, and our index of it."""
