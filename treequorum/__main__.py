"""`python -m treequorum` runs the command."""

from treequorum.cli import main

if __name__ == "__main__":
    main()
