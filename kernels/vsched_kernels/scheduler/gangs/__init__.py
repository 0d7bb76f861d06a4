"""Places the members of a gang together: their trial, their order, and their topology domains."""
