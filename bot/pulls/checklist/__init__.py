"""The one comment that shows a pull request's findings and stores its state."""
