"""Small PDF files, made at run time."""


def pdf(*pages, annotations=(), trailer=""):
    """A page is a list of lines, and a line is text or a tuple of cells."""
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    notes = " ".join(f"{3 + n} 0 R" for n in range(len(annotations)))
    kids = [3 + len(annotations) + 2 * n for n in range(len(pages))]
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{notes}]>>>>",
        f"<</Type/Pages/Kids[{' '.join(f'{kid} 0 R' for kid in kids)}]/Count {len(pages)}>>",
        *(f"<</Type/Annot/Rect[0 0 99 20]{each}>>" for each in annotations),
    ]
    for kid, lines in zip(kids, pages, strict=True):
        stream = "\n".join(
            f"BT /F 12 Tf {72 + 120 * x} {700 - 16 * y} Td ({cell}) Tj ET"
            for y, line in enumerate(lines)
            for x, cell in enumerate([line] if isinstance(line, str) else line)
            if cell
        )
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {kid + 1} 0 R/Annots[{notes}]{font}>>"
        )
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj{each} endobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>".encode()
