"""Reads batch jobs of every kind into one form, and does for them what their operators and Kueue would.

Each kind has a short reader. `linking.py` joins the objects and pods that are one job, `queueing.py` tells
which jobs wait for admission, and `making.py` makes the pods of the others.
"""
