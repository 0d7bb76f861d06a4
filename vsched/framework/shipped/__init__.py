"""Plugins that come with vsched. They are off by default, and score through the public API alone."""
