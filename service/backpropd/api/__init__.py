"""The faces that programs call. Each decodes, calls the core, and encodes."""
