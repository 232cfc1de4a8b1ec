"""Users' data on its way to the server: files as bytes, and tables in memory as Rows.

Files are never parsed here. Tables are known by their shape, so their libraries are never imported.
Any size goes, in messages of a few megabytes.
"""
