"""`python -m comet_sim` is the `comet-sim` command."""

import sys

from comet_sim.cli.main import main

sys.exit(main())
