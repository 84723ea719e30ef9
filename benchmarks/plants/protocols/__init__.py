"""One small plant behind each protocol, which can be frozen, unplugged and made to refuse."""
