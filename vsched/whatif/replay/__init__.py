"""When each job of a trace starts and ends. This reads the times and reports; `engine/replay` decides."""
