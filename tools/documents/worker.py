"""A script that turns the office document on stdin into Markdown on stdout.

It has a process of its own because a small file can repeat one long string until memory runs out.
"""

import os
import sys
import threading
import time

MAX_MEMORY_BYTES = 1_500_000_000
MAX_SECONDS = 120
MAX_CHARS = 50_000_000
# Exit codes.
LOCKED, TOO_LARGE = 3, 4


def _watch() -> None:
    """End the process when it takes too much time or memory. It polls, because macOS enforces no memory limit."""
    deadline = time.monotonic() + MAX_SECONDS
    time.sleep(0.1)  # Most documents are done by then, and need not wait for the import.
    import psutil

    while psutil.Process().memory_info().rss < MAX_MEMORY_BYTES and time.monotonic() < deadline:
        time.sleep(0.02)
    os._exit(TOO_LARGE)


def _main() -> int:
    import anydoc

    data = sys.stdin.buffer.read()
    threading.Thread(target=_watch, daemon=True).start()
    try:
        # A locked file hides its format, but any of the Office readers can tell that it is locked.
        markdown = anydoc.to_markdown_bytes(data, anydoc.format_from_bytes(data) or "docx", ocr="reject")
    except anydoc.EncryptedError:
        return LOCKED
    except anydoc.ResourceLimitError:
        return TOO_LARGE
    if len(markdown) > MAX_CHARS:
        return TOO_LARGE
    sys.stdout.buffer.write(markdown.encode())
    return 0


if __name__ == "__main__":
    sys.exit(_main())
