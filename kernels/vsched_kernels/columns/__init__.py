"""The packed input, and the containers that the state is built from."""
