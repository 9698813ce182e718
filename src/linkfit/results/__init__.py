"""What users get back, and how it is saved."""
