"""Alembic's entry point. It runs inside the caller's transaction, so a migration is all or nothing."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
