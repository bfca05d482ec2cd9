"""What a run has to do. Nothing here writes, or imports Beam or PyTorch."""
