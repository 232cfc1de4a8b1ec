"""The rows that encoders and heads learn from, and what may be kept of them."""
