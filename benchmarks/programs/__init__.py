"""Programs that a benchmark starts: peers, clients and servers."""
