"""Episodes: their records, and the step that turns an action into a reply."""
