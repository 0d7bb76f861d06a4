"""Upper bounds on the two resource scores."""
