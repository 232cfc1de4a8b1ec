"""What a server is told and what it may use: flags, settings, limits, names and logs."""
