"""What the recorded runs and the rules add up to, as data, as sentences and as a page."""
