"""Work on many rows a run at a time, so that what is copied or made dense stays small."""


def slices(count: int, length: int) -> list[slice]:
    """Slices of this length that cover so many items. With no items there is one, which is empty."""
    return [slice(start, start + length) for start in range(0, max(count, 1), length)]
