"""The `--fast` option, which keeps only the quick tests that need nothing but Python packages."""

# A test that uses one of these fixtures needs another program, or starts a whole gateway.
HEAVY_FIXTURES = {"servers", "purser", "dovecot", "synapse_url"}
HEAVY_MARKERS = ("needs_program", "slow")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out slow tests, and those that need another program")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[item for item in items if _is_heavy(item)])
        items[:] = [item for item in items if not _is_heavy(item)]


def _is_heavy(item):
    on_postgres = hasattr(item, "callspec") and item.callspec.params.get("database_url") == "postgres"
    marked = any(item.get_closest_marker(name) for name in HEAVY_MARKERS)
    return on_postgres or marked or not HEAVY_FIXTURES.isdisjoint(item.fixturenames)
