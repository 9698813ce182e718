"""Design matrices, and the sums over rows that every engine is built on."""
