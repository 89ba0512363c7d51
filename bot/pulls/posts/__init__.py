"""The text of what is posted besides the checklist. Nothing here writes: `publish.py` does."""
