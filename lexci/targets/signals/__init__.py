"""Plants whose signals go by name: what they share, and a package for each kind."""
