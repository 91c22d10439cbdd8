import sys

from unstated.commands import main

sys.exit(main())
