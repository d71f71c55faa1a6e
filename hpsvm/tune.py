"""`python -m hpsvm.tune`, the same as `hpsvm tune`."""

import sys

from hpsvm.cli.main import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
