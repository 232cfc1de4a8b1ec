"""A trained model, and all that is computed from one."""
