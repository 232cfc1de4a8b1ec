"""The SQL database. `interface` defines its transactions, which `sqlite` and `postgresql` implement.

`schema` has the current tables, and `upgrade` runs the `migrations` that build them. `pagination`,
`idempotency` and `after_commit` are shared by every kind of resource.
"""
