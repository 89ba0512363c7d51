"""The three conversations with the model: the finder, the verifier and the answerer."""
