"""What happens on a pull request, whoever hosts it. `handle.handle` shows a whole request."""
