"""`python -m fourierop`, which is also how torchrun starts it."""

from fourierop.cli import program

program()
