import pytest


@pytest.fixture(params=["dense", "iterative"])
def either_solver(request, monkeypatch):
    """Put a small league through the conjugate gradients that large ones get."""
    if request.param == "iterative":
        monkeypatch.setattr("linkfit.design.assembly._DENSE_SIGNED_LEVELS", 1)
        monkeypatch.setattr("linkfit.design.products._LARGEST_GRID", 1)
        monkeypatch.setattr("linkfit.design.matrix.Matrix.expanded", property(lambda matrix: matrix))
