"""An output folder: its layout, its files, and the steps that change it."""
