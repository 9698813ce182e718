"""The elastic net: its options, its fits, and how they are shown and saved."""
