"""Messages on their way in: stored before they are acknowledged, and handled once."""
