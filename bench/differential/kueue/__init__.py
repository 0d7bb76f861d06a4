"""Quotas against Kueue's own controller: which jobs are admitted, and on which flavors."""
