"""The asv suite. In bench/, run `asv run --python=same`; VSCHED_BENCH_SCALE=0.05 shrinks every cluster."""
