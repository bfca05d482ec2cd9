"""The stores' own option. It is one of Beam's kind, since those reach every worker."""

import argparse

from apache_beam.options.pipeline_options import PipelineOptions


class StoreOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--requester_pays",
            action="append",
            metavar="BUCKET",
            help="pay for the requests to this bucket, and for the data that leaves it; repeatable",
        )


def paid_buckets(options: PipelineOptions, scheme: str) -> frozenset[str]:
    """Each is given by its name, or by any path in it."""
    given = options.view_as(StoreOptions).requester_pays or ()
    return frozenset(one.removeprefix(f"{scheme}://").partition("/")[0] for one in given)
