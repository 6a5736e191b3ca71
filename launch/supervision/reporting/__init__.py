"""What a launcher tells the user: its summary, its status and its notices."""
