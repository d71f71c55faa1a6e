"""`python -m hpsvm`, the same as `hpsvm`."""

from hpsvm.cli.main import main

if __name__ == "__main__":
    main()
