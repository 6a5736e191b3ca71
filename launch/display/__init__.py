"""Text, numbers and messages' contents, formatted for a terminal and for JSON."""
