"""Views of a model for people: its layers, and every value of one backpropagation step."""
