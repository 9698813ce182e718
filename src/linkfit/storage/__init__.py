"""Model files, which hold a result and no code. docs/saving.md gives the format."""
