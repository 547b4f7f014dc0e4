"""Child processes: how one starts (`runners`), lives and ends (`lifecycle`), and by when."""
