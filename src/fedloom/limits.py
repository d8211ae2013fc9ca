"""Bounds on what fedloom accepts. Each is far above real use; the docs list them."""

# The fewest rows behind any statistic, category name, gradient or metric that leaves a site.
MIN_ROWS = 10

MAX_SITES = 1_000  # blind sums cannot wrap below 2,048 sites
MAX_PAIRED_SITES = 100  # past this, no table of site by site is kept: it grows with the square
MAX_MATCHED_SITES = 50  # in private matching, each site works through every other's IDs
MAX_HIDDEN_INPUTS = 4_096  # of one site, with hidden labels; it keeps a square of that size
MAX_HIDDEN_CLASSES = 100
MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 10_000
MAX_FILE_BYTES = 4 * 2**20  # the federation file
MAX_NESTING = 20
MAX_COMMIT_BYTES = 64 * 2**20
MAX_PAYLOAD_BYTES = 64 * 2**30
MAX_UPDATE = 1e6  # the change of one weight in one round
MAX_STATISTIC = 1e18  # any other number in an upload; its square still fits a float32
