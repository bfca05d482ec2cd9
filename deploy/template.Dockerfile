# A Flex Template's launcher: a worker image, and the one program that Google's launcher image adds.
# A launch has 12 minutes, the pull included, so build it from the cpu image even for a job on GPUs.
ARG WORKER_IMAGE
ARG LAUNCHER_IMAGE

# hadolint ignore=DL3006
FROM ${LAUNCHER_IMAGE} AS launcher

# hadolint ignore=DL3006
FROM ${WORKER_IMAGE}
COPY --from=launcher /opt/google/dataflow /opt/google/dataflow
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/src/run_pipeline.py
ENTRYPOINT ["/opt/google/dataflow/python_template_launcher"]
