"""A cache that cannot be read or written costs time, and nothing else."""

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from linkfit.numerics import code_cache


def double(x):
    return 2 * x


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Compiles `double` afresh, calls it, and says whether it came from the cache."""
    monkeypatch.setattr(numba.core.config, "CACHE_DIR", str(tmp_path))

    def run():
        dispatcher = numba.njit(double)
        dispatcher._cache = code_cache.ForgivingCache(double)
        assert dispatcher(4) == 8
        return bool(dispatcher.stats.cache_hits)

    return run


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_emptied_file_is_written_again(compiled, tmp_path, pattern):
    compiled()
    next(tmp_path.rglob(pattern)).write_bytes(b"")
    assert [compiled(), compiled()] == [False, True]


def test_on_a_full_disk_code_is_compiled_in_memory_and_the_wait_is_explained_once(compiled, monkeypatch, capsys):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", fail)
    monkeypatch.setattr("linkfit.progress._watched", lambda: True)
    code_cache._explain_the_wait.cache_clear()
    assert [compiled(), compiled()] == [False, False]
    assert capsys.readouterr().err.count("linkfit compile") == 1
