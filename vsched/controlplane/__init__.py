"""What admission and the controllers do to objects before the scheduler sees them."""
