"""Maximisers and samplers. They see tapes and designs, never a formula or a family's name."""
