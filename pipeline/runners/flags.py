"""Beam's own options, checked: Beam itself ignores a flag that it does not know."""

import difflib
import logging
from collections.abc import Iterable, Sequence
from typing import NoReturn

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

import pipeline.storage.options  # noqa: F401  (defines one of the flags)
from han_model.errors import UsageError

# Those of Beam's FlinkPipelineOptions and PortablePipelineOptions that only the Java side defines.
_JOB_SERVER_FLAGS = """
    allow_non_restored_state attached_mode auto_balance_write_files_sharding_enabled
    auto_watermark_interval checkpoint_timeout_millis checkpointing_interval checkpointing_mode
    default_environment_config default_environment_type disable_metrics enable_heap_dumps
    enable_stable_input_drain environment_expiration_millis execution_mode_for_batch
    execution_retry_delay externalized_checkpoints_enabled fail_on_checkpointing_errors faster_copy
    file_input_split_max_size_m_b finish_bundle_before_checkpointing flink_conf_dir
    force_slot_sharing_group force_unaligned_checkpoint_enabled job_check_interval_in_secs
    latency_tracking_interval load_balance_bundles max_bundle_size max_bundle_time_mills
    min_pause_between_checkpoints num_concurrent_checkpoints number_of_execution_retries
    object_reuse operator_chaining re_iterable_group_by_key_result report_checkpoint_duration
    retain_externalized_checkpoints_on_cancellation savepoint_path shutdown_sources_after_idle_ms
    source_static_split_threshold_mb state_backend state_backend_factory state_backend_storage_path
    tolerable_checkpoint_failure_number unaligned_checkpoint_enabled use_data_stream_for_batch
"""
_JOB_SERVER_RUNNERS = ("flink", "portable")


class _Parser(_BeamArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def parse_beam_flags(flags: Sequence[str], our_flags: Iterable[str] = ()) -> PipelineOptions:
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    if (parser.parse_known_args(flags)[0].runner or "").lower().startswith(_JOB_SERVER_RUNNERS):
        for name in _JOB_SERVER_FLAGS.split():
            parser.add_argument(f"--{name}", nargs="?")
    known, unknown = parser.parse_known_args(flags)
    if unknown and known.template_location:
        # A Flex Template's launcher adds flags of its own, and nobody is there to take them out.
        names = [one.partition("=")[0] for one in unknown if one.startswith("-")]
        logging.getLogger(__name__).warning("Unknown flags go to Dataflow: %s", " ".join(names))
    elif unknown:
        flag = unknown[0].partition("=")[0]
        if not flag.startswith("-"):
            raise UsageError(f"{flag} follows no flag")
        close = difflib.get_close_matches(flag, [*our_flags, *parser._option_string_actions], 1)
        advice = f"did you mean {close[0]}?" if close else "see the help of either"
        raise UsageError(f"neither han nor Beam has the flag {flag}: {advice}")
    return PipelineOptions(list(flags))
