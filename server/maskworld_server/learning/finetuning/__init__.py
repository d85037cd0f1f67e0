"""Fine-tunes a published checkpoint on a world's steps."""
