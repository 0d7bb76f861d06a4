"""`vsched.rollout`: applies a release to a cluster, and plays the controllers until nothing moves."""
