"""Every size that meshbandit refuses to go past."""

SOCKET_AGENTS = 1_024
SIMULATED_AGENTS = 10_000
RUNNING_EXPERIMENTS = 128  # On one mesh at a time.
EXPERIMENTS = 4_096  # In a mesh's life. Agents go on answering for those that have ended.
ARMS = 4_096
HORIZON = 10**12
TABLE_ROWS = 50_000_000
UNPACKED_BYTES = 2 * 2**30  # Of a compressed table.
DOCUMENT_BYTES = 256 * 2**20  # Of a table that is unpacked whole: JSON, or a workbook.
COLUMNS = 16_384  # Of records in JSON, and of a workbook.
WORKBOOK_ROWS = 1_048_576
EDGES = 5_000_000
GRAPH_FILE_BYTES = 256 * 2**20
DOT_FILE_BYTES = 256 * 2**10  # Its parser is slow.
NAME_CHARACTERS = 200
KEY_CHARACTERS = 256
VALUE_CHARACTERS = 65_536  # Of the JSON that OpenFeature gets, for all arms of an experiment.
VALUE_DEPTH = 32

METRICS = 12  # Of one experiment, guardrails included.
COVARIATES = 8
SEGMENTS = 32  # Values, of all attributes together.
PAIR_TOTALS = 4_096  # Metrics and segments, times the arms squared. They must fit in one message.
EVENT_IDS = 1_000  # Of one visitor in one experiment. As many more are kept for retries.
EVENT_VALUE = 1e100  # In size.
EVENTS_IN_TRANSIT = 100_000  # Of one experiment, waiting for one other site. Twice that in all.

MESH_MESSAGE_BYTES = 2 * 2**20
CONTROL_MESSAGE_BYTES = 32 * 2**20
HTTP_BODY_BYTES = 65_600  # An OpenFeature context of 64 KiB, and the JSON around it.
HTTP_CONNECTIONS = 4_096  # Or half of the limit on open files, if that is less.
HTTP_IDLE_SECONDS = 120.0

UNACKNOWLEDGED_MESSAGES = 64  # On one link. A full outbox pauses the policy.
PENDING_CHOICES = 100_000  # Live choices that wait for a reward, or for their turn in a batch.
OPEN_PERIODS = 10_000  # Of split, begun and not yet counted. Past it, the current one goes on.
STORED_CHOICES = 50_000_000  # With a journal, this many may wait for a reward.
KEYS_IN_MEMORY = 100_000  # Sticky keys of one experiment at one site, with no journal.
STORED_KEYS = 100_000_000  # The same, with a journal.
UNWRITTEN_LINES = 100_000  # Held in memory for a decision log that cannot be written.
LOG_FILE_BYTES = 64 * 2**20  # The decision log then begins a new file.
SPARE_SAMPLES = 10_000  # Of one arm, pulled before any plan has asked for them.
