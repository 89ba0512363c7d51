"""Reviews that are started from a terminal: of local work, of whole files, or of a pull request."""
