# Worker images. From the repository's root, with the launcher's Python and Beam:
#   docker build --platform linux/amd64 -f deploy/Dockerfile --target cpu|gpu \
#       --build-arg PYTHON=3.11 --build-arg BEAM=2.79.0 .
ARG PYTHON=3.11
ARG BEAM=2.79.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

# Beam's own image carries gigabytes of libraries that this job never imports.
FROM python:${PYTHON}-slim AS base
COPY --from=beam /opt/apache/beam /opt/apache/beam
ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
# Nothing is installed when a worker starts, so it needs no environment of its own.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
RUN pip install --no-cache-dir "uv>=0.8"
WORKDIR /src
COPY pyproject.toml README.md LICENSE run_pipeline.py ./
COPY han_model han_model
COPY pipeline pipeline
WORKDIR /
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM base AS gpu
ARG BEAM
# The last PyTorch for CUDA 12, and its Triton, run on every driver that Dataflow installs. Later ones
# need a CUDA 13 driver. `make test-gpu-image` tests this pair.
ARG TORCH_BACKEND=cu126
ARG TORCH=torch==2.14.1
ARG TRITON=triton==3.8.0
# Triton compiles a small C launcher on the worker.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/* \
    && uv pip install --torch-backend="${TORCH_BACKEND}" "${TORCH}" "${TRITON}" \
        "apache-beam==${BEAM}" "/src[aws,gcp]" \
    && han explain --model sentiment --device cpu "Fills Numba's cache."
# Where Dataflow mounts the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM base AS cpu
ARG BEAM
# Numba's cache is keyed by processor. A worker of another kind ignores it and compiles again.
RUN uv pip install --torch-backend=cpu "apache-beam==${BEAM}" "/src[aws,gcp]" \
    && han explain --model sentiment --device cpu "Fills Numba's cache."
