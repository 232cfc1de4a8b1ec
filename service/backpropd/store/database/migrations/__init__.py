"""Alembic migrations, one in `versions/` for each format. A released migration must never change."""
