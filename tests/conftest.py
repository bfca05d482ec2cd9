import os

# Before any cloud client is imported: no test may ask a metadata address for credentials.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
# As `han train` does before it imports PyTorch, whose idle threads would spin on busy cores.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")

import pytest
from hypothesis import settings

from tests.support import random_checkpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """An untrained model's folder: quick to load, and different for every text."""
    folder = tmp_path_factory.mktemp("tiny_model")
    random_checkpoint().save(folder)
    return str(folder)


@pytest.fixture(scope="session")
def sentiment():
    from han_model import Classifier

    return Classifier.load("sentiment", device="cpu")


@pytest.fixture
def han(capsys):
    """Run the command in this process. Gives its exit status, output and error output."""
    from pipeline.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
