"""The steps of a request that use the model: a review, a question, a reply in a thread, a claimed fix."""
