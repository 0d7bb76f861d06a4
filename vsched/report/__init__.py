"""Writes results as tables for the terminal, as JSON and other formats for programs, and as HTML pages."""
