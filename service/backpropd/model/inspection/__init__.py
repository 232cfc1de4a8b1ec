"""A model laid open for people: its layers, and every value of one backpropagation step."""
