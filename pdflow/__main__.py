"""`python -m pdflow`."""

from pdflow.cli import main

if __name__ == "__main__":
    main()
