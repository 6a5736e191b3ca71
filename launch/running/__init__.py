"""Starting a launcher in the foreground or the background, and sending it commands."""
