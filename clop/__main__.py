import sys

from clop.cli.main import main

sys.exit(main())
