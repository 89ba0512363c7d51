"""GitHub: events become requests, and `handle.handle` answers a request for the App and the Action alike."""
