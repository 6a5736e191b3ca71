"""Networks: encoders, Q-networks, and a team's communication."""
