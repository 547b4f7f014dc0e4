"""Many runs at once: all planned first (`eager`), or taken as they come (`lazy`)."""
