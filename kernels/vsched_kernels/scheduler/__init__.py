"""The scheduling loop, and the cycle that it runs for each pod."""
