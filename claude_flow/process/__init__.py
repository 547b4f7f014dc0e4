"""Child processes: how one starts (`runners`) and how it lives and ends (`lifecycle`)."""
