"""A repository at pinned commits: its files, a change to them, and search. Knows no model and no finding."""
