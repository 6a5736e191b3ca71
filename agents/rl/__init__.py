"""What the learning systems share."""
