"""From labelled text to a checkpoint."""
