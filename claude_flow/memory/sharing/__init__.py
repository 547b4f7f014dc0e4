"""Changes as lines that other copies can take in any order, and twice: exports, syncs, erasures."""
