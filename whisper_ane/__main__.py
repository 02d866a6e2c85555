import sys

from whisper_ane.cli import main

sys.exit(main())
