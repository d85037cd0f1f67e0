"""Where episodes outlive the process: SQLite, or Redis and Valkey."""
