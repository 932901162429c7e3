"""Limits on input, each well above real use. docs/files.md lists them."""

MAX_OPTIONS = 26
MAX_QUESTIONS = 1_000_000
MAX_MODELS = 1_000  # Of a calibration or a leaderboard.
MAX_ID_LENGTH = 256
MAX_QUESTION_BYTES = 256 * 1024
MAX_TEXT_LENGTH = 64 * 1024  # Characters of one cue, or of one reply.
MAX_CUES_PER_VIDEO = 200_000
MAX_SUBTITLE_LINES = 2_000_000
MAX_TREE_DEPTH = 16
MAX_FILE_BYTES = 512 * 1024 * 1024
MAX_SETTINGS_BYTES = 8 * 1024 * 1024  # Of a config, a plan or a prompt.
MAX_LINES = 10_000_000  # Of a table or of JSON Lines.
MAX_LINE_LENGTH = 64 * 1024 * 1024  # Characters, without images.
MAX_CLIP_SECONDS = 20  # Of a stretch that is converted for a browser.
MAX_VIDEO_BYTES = 64 * 1024**3
MAX_UPLOAD_BYTES = 64 * 1024**3  # Of one form of the console.
MAX_IMAGE_BYTES = 20 * 1024 * 1024
MAX_IMAGE_PIXELS = 100_000_000  # Decoded, that is 400 MB.
MAX_IMAGE_SET_BYTES = 64 * 1024**3  # Of one bank.
MAX_IMAGES = 256  # Of one question.
MAX_UNPACKED_BYTES = 2 * 1024 * 1024 * 1024
MAX_CELL_LENGTH = 16 * 1024 * 1024  # Characters. Some benchmarks keep a whole image in a cell.
MAX_COLUMNS = 1_024
MAX_BANK_FILES = 10_000
MAX_PATH_LENGTH = 1_024
MAX_BATCH_CALLS = 10_000  # In one batch at a vendor. Each vendor takes more.
