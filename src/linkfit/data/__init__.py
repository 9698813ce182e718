"""Frames, files and partitions in; checked columns out."""
