"""Makes terminal.png from a real chat with the embedded model: `python docs/picture.py`.

It needs the `test` extra, Pillow and the DejaVu fonts.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import platformdirs
import pyte
from PIL import Image, ImageDraw, ImageFont

DOCS = Path(__file__).parent
TASK = "work out 321*123 and write it to result.txt"
COLUMNS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 80, 12, 24, 20
COLOURS = {"red": "#f47067", "green": "#6bc46d", "brown": "#e3b341", "cyan": "#56d4dd", "brightblack": "#8b949e"}


def record() -> str:
    """All that Pawl writes to the terminal, in a new home folder, so that no path or setting of yours shows."""
    sys.path.insert(0, str(DOCS.parent / "tests" / "support"))
    from terminal import Terminal

    cache = str(platformdirs.user_cache_path())
    with tempfile.TemporaryDirectory() as home:
        (workspace := Path(home, "demo")).mkdir()
        for name in [name for name in os.environ if name.startswith(("PAWL_", "XDG_"))]:
            del os.environ[name]
        with Terminal(env={"HOME": home, "XDG_CACHE_HOME": cache, "PAWL_MODEL": "local"}, cwd=workspace) as chat:
            chat.patience = 900
            chat.asks().enter(TASK).asks("[l]ater:").enter("y").asks()
            assert "39483" in (workspace / "result.txt").read_text(), chat.text
            return chat.raw


def font(cell: pyte.screens.Char) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype("DejaVuSansMono-Bold.ttf" if cell.bold else "DejaVuSansMono.ttf", 20)


def draw(written: str, path: Path) -> None:
    screen = pyte.Screen(COLUMNS, 200)
    # The emulator has no dim text, so that becomes grey.
    pyte.Stream(screen).feed(re.sub(r"\x1b\[2(?=[;m])", "\x1b[90", written))
    rows = max(number for number, line in enumerate(screen.display, 1) if line.strip())
    image = Image.new("RGB", (COLUMNS * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN), "#161b22")
    pen = ImageDraw.Draw(image)
    for y in range(rows):
        for x, cell in screen.buffer[y].items():
            place = (MARGIN + x * CELL_WIDTH, MARGIN + y * CELL_HEIGHT + 19)
            pen.text(place, cell.data, COLOURS.get(cell.fg, "#e6edf3"), font(cell), anchor="ls")
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    draw(record(), DOCS / "terminal.png")
