"""Users' Gymnasium and PettingZoo environments, played as batches."""
