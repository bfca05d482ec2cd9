"""What a run has done: its progress, its counts, and whether its data has drifted."""
