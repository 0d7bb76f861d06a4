"""What the API server's admission and the controllers do to objects before the scheduler sees them."""
