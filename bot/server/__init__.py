"""The GitHub App: its webhook, its jobs and their journal, and the operator's pages."""
