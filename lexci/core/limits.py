"""Sizes beyond which input is refused. Each is well above real use; docs/security.md lists them."""

MESSAGE_BYTES = 256 * 2**20
EPISODE_STEPS = 1_000_000
OBSERVATION_VALUES = 4 * 2**20
ACTION_VALUES = 4096
LAYER_VALUES = 64 * 2**20  # that a convolution works on, for one image
SIGNALS = 1024
ARRAY_DIMENSIONS = 8
N_STEP = 100
HER_COPIES = 64
MEMBERS = 32
WEIGHT_SIGMA = 10.0
MINIONS = 1024
COPIES = 1024
SWEEP_POINTS = 10_000
NAME_CHARACTERS = 64
TEXT_CHARACTERS = 2000
CSV_ROW_CHARACTERS = 16 * 2**20  # an export's note grows with its spec
CSV_ROW_LINES = 10_000  # which quotes may hold together
CSV_COLUMNS = 100_000
JSON_LINE_CHARACTERS = 64 * 2**20
JSON_BYTES = 256 * 2**20  # of a file that is read at once
FILE_PART_BYTES = 2**20  # of a run's file, in one answer to an operator
JOIN_FILE_BYTES = 2**20
YAML_BYTES = 2**20
YAML_DEPTH = 32
YAML_NODES = 100_000  # counted with every alias expanded
