"""From values to what a column means."""
