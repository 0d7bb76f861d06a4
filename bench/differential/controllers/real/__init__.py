"""Plays a scenario on the real control plane. Nothing here asks vsched, or reads objects with its classes."""
