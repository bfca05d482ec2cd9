"""From the network's output to Arrow columns."""
