"""Model files, which hold a result and no code. docs/model-format.md gives the format."""
