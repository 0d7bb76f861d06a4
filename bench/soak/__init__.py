"""A soak of `vsched run`: pods, gangs and nodes come and go on a real control plane while faults strike.

The seed fixes the jobs and the order of the faults. Timing decides how they interleave.
"""
