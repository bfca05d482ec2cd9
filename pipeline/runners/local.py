"""One process on every core.

Beam's DirectRunner would download Prism and open ports. Its embedded runner does neither, and its
threads use every core, since the work releases the GIL. It has no public way to stop them, to join
them or to leave some idle, so a few of its private names are used here.
"""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.fn_api_runner.worker_handlers import EmbeddedWorkerHandler

from pipeline.monitoring.progress import Watcher


class LocalRunner(FnApiRunner):
    """However a run ends, none of its workers is still busy."""

    def __init__(self, workers: int, watcher: Watcher) -> None:
        super().__init__()
        self._workers, self._watcher = workers, watcher

    def run_via_runner_api(self, *arguments: Any) -> Any:
        self._num_workers = self._workers  # as an option, it draws a warning that threads are slow
        return super().run_via_runner_api(*arguments)

    def _execute_bundle(self, execution: Any, stage: Any, given: Any) -> Any:
        # A worker takes a while to set a step up, so only as many do as a shuffle gives work to.
        keys = (len(getattr(buffer, "_table", ())) for buffer in given.data.values())
        stage.num_workers = max(1, min(self._workers, max(keys, default=0)))
        # Beam's threads hand their work to this pool, which is joined on the way out.
        with ThreadPoolExecutor(self._workers, "han", self._watcher.watch_this_thread) as pool:
            for worker in stage.worker_handlers:
                if isinstance(worker, EmbeddedWorkerHandler):
                    worker.control_conn = SimpleNamespace(
                        push=lambda request, one=worker: pool.submit(one.push, request).result()
                    )
            try:
                return super()._execute_bundle(execution, stage, given)
            except BaseException:
                self._watcher.stopping = True
                raise
