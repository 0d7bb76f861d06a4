"""Plugins that come with vsched. They use nothing but the public API, and are off by default."""
