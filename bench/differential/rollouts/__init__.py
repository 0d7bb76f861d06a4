"""Holds `vsched rollout` against the real controllers and scheduler, on random releases."""
