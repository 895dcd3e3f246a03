from numba.core import caching

from kriglet.runtime import compilation


def test_a_kernel_runs_where_no_cache_folder_is_writable(monkeypatch):
    def refuse(_locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(compilation._CompilingNotice, "outlook", "")
    assert compilation.compiled(lambda value: value + 1)(1) == 2
    assert "NUMBA_CACHE_DIR" in compilation._CompilingNotice.outlook
