"""What is still unreviewed, how it is split into parts, and when each part runs."""
