"""`python run_pipeline.py ...` is `han label ...`."""

import sys

from pipeline.cli import program

if __name__ == "__main__":
    program(["label", *sys.argv[1:]])
