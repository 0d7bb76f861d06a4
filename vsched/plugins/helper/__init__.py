"""What the plugins' hooks take and return, and code that would make one plugin's file too long."""
