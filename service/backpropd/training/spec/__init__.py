"""From what a user asked for to a full spec: checks, the columns' roles, and the presets."""
