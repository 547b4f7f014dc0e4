"""Removing every record that holds a text, down to the file's bytes."""
