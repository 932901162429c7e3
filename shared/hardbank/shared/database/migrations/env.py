"""The Alembic environment of every service. `migrate` gives it the connection and the version table."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
