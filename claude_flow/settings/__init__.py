"""The settings: their shape (`config`) and their file (`manager`)."""
