"""A finding, how it follows its code across pushes, and what may become of it."""
