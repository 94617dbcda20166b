"""The tests that every channel has to pass. They need pytest, which the `conformance` extra installs.

    class TestNotes(Conformance):
        driver = NotesDriver

The suite runs `purser serve` as a real process, on a scripted model. A `Driver` plays the channel's platform.
"""

import pytest

pytest.register_assert_rewrite("channels.conformance.cases")

from channels.conformance.cases import Conformance  # noqa: E402
from channels.conformance.driver import Driver, Seen, Upload  # noqa: E402

__all__ = ["Conformance", "Driver", "Seen", "Upload"]
