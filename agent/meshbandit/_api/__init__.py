"""The ways to use an agent: from Python, over HTTP, and as a command."""
