"""Talks to the API server: credentials, requests, lists, events and leases."""
