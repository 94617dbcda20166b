"""Plans, executes, verifies and composes under a budget. It knows no chat platform, web server or config file."""
