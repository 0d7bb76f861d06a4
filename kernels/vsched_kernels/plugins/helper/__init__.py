"""Code that several plugins share, or that would make one plugin's file too long."""
