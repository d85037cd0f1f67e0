"""Serves the HTTP API: our own routes, OpenEnv, MCP and the playground."""
