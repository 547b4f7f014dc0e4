"""What a model can do besides answer: the caller's functions, and a workspace's file tools."""
