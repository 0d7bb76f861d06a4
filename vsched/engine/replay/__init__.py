"""Runs jobs through the compiled clock. Times are whole microseconds on the input's own clock."""
