"""Packs claims, volumes and attachments for the four volume plugins."""
