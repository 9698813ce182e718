"""Every kind of model with every verb, and every command, small and large. Run it with `python -m benchmarks.sweep`."""
