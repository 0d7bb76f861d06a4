# From the root of the repository: docker build -f deploy/Dockerfile -t vsched .
FROM python:3.11-slim
# This compiles the kernels for the common processors, so a pod starts at once on any of them.
RUN --mount=type=bind,target=/source pip install --no-cache-dir /source

USER 65532:65532
ENTRYPOINT ["vsched"]
CMD ["run"]
