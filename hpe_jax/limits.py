"""Limits on input, each well above what people bring."""

MAX_PIXELS = 250_000_000  # in a photo or a frame
MAX_FACES = 20_000  # in one image
MAX_FILE_BYTES = 256 * 2**20  # of a table of labels, or of a file in an archive
MAX_ARCHIVE_BYTES = 200 * 2**30  # unpacked
MAX_ARCHIVE_RATIO = 100  # of the unpacked size to the packed, past the first `MAX_FILE_BYTES`
