import pytest


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the groups
def pytest_collection_modifyitems(items):
    """Keeps a channel's cases on one worker, where they share their gateway."""
    for item in items:
        if "conformance" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.cls.__name__))
