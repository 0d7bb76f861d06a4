"""Running the real Kubernetes components, to measure vsched against them."""
