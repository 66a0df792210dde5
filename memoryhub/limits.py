"""How much MemoryHub accepts. Past a limit it refuses quickly, names the limit and stores nothing."""

MIB = 1024 * 1024

UPLOAD_BYTES = 100 * MIB
BUNDLE_BYTES = 16 * MIB
BUNDLE_FILES = 512
BATCH_ITEMS = 1_000
CASES_PER_SKILL = 20_000
CASE_BYTES = 1 * MIB
TRAJECTORY_BYTES = 10 * MIB
REPLY_BYTES = 4 * MIB
NESTING = 64
REMARK_CHARACTERS = 4_000
