"""What an operator sees in a browser: the set-up page, the dashboard and /metrics."""
