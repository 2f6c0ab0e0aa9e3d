"""How hard these tests try. The suite runs them small; a maintainer runs them at full size with

    NOLA_TEST_FULL=1 pytest tests/chaos -s

which also prints the counts. NOLA_TEST_SEED picks other faults and other moments.
"""

import os

FULL = os.environ.get("NOLA_TEST_FULL") == "1"
SEED = int(os.environ.get("NOLA_TEST_SEED", "0"))
