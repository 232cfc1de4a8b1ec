"""What makes the arithmetic quick, and changes none of its meaning."""
