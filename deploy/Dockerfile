# From the root of the repository: docker build -f deploy/Dockerfile -t vsched .
FROM python:3.11-slim
RUN --mount=type=bind,target=/source pip install --no-cache-dir /source

# Kernels are compiled for the processor that builds the image. On another model, the first start compiles
# them again, so the folder stays writable.
ENV VSCHED_CACHE_DIR=/var/cache/vsched
RUN install -d -o 65532 -g 65532 "$VSCHED_CACHE_DIR"
USER 65532:65532
RUN vsched warmup

ENTRYPOINT ["vsched"]
CMD ["run"]
