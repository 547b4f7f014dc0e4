"""Many runs: one loop, its checkpoint, sheets in and out, and evaluation."""
