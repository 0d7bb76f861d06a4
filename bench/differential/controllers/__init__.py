"""Whole answers against the real controllers: which pods exist, and what a drain or a lost node leaves."""
