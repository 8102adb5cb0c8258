"""The page and its files. They hold no secret, so they need no token. Any FastAPI app can include this router."""

import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter
from starlette.responses import FileResponse

FOLDER = Path(__file__).with_name("page")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Windows takes these from its registry, where they are often wrong.
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".css": "text/css"}

# A route for each file: nothing else can be reached, and none of the host app's routes is shadowed.
FILES = {f"/{file.relative_to(FOLDER).as_posix()}": file for file in FOLDER.rglob("*") if file.is_file()}
FILES["/"] = FOLDER / "index.html"


def _sender(file: Path) -> Callable[[], Awaitable[FileResponse]]:
    async def send() -> FileResponse:
        return FileResponse(file, headers=HEADERS, media_type=_TYPES.get(file.suffix) or mimetypes.guess_type(file)[0])

    return send


router = APIRouter(include_in_schema=False)
for _path, _file in FILES.items():
    router.add_api_route(_path, _sender(_file), methods=["GET", "HEAD"])
