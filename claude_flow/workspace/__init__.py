"""What a model may see and change in a folder, and the journal that undoes its changes."""
