"""Values, envelopes and frames as bytes."""
