"""Packs devices and the claims for them, for Dynamic Resource Allocation."""
