"""`python -m vsched`."""

from vsched.cli.main import main

main()
