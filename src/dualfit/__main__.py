"""`python -m dualfit` is the `dualfit` command."""

from dualfit.cli import main

if __name__ == "__main__":
    main()
