"""Maximisers and samplers. They work on kernels and designs, and never ask which family they have."""
