"""Users' data on its way to the server: files and Arrow streams as bytes, and tables in memory as Rows.

Files are never parsed here. Tables are known by their shape, so their libraries are never imported.
Only a URL needs fsspec, and only a stream pyarrow. Any size goes, in messages of a few megabytes.
"""
