"""A review of a change, from any source. `pipeline.review` shows the whole of it."""
