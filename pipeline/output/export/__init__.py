"""An output folder's rows as one file: whole for programs, or flat for people."""
