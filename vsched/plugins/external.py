"""The kernel that stands for all plugins written in Python. Its reasons are texts of the catalog."""

NAME = "External"
REASONS: dict[int, str] = {}
