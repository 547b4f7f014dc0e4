"""The ledger: each record's version, by which copies of a memory come to agree."""
