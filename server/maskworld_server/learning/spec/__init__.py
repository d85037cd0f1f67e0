"""Makes a world by the `spec` method, which induces a spec from tool-call logs."""
