"""Talks to the API server: credentials, requests, events and leases."""
