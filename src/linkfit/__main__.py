"""`python -m linkfit`."""

import sys

from linkfit.cli import main

if __name__ == "__main__":
    sys.exit(main())
