"""The public entry points of training. The work is done in `maskworld_server.learning`."""
