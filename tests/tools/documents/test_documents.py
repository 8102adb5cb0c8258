import io
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pdfs import pdf
from scripted import say

from pawl.common.text import NotText
from pawl.tools.documents.read import MAX_XML_BYTES, document_text
from pawl.tools.files.tools import file_tools

pytestmark = pytest.mark.slow
OOXML = "http://schemas.openxmlformats.org"
RELATION = f"{OOXML}/officeDocument/2006/relationships"
seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def zipped(parts):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return saved.getvalue()


def package(main, xml, kind, child, child_xml):
    """An Office file with a main part, which refers to one other as r1."""

    def relation(kind, target):
        link = f'<Relationship Id="r1" Type="{RELATION}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{link}</Relationships>'

    folder, name = main.split("/")
    links = {"_rels/.rels": relation("officeDocument", main), f"{folder}/_rels/{name}.rels": relation(kind, child)}
    return zipped({main: xml, f"{folder}/{child}": child_xml, **links})


def word(body, footnotes=""):
    names = f'xmlns:w="{OOXML}/wordprocessingml/2006/main" xmlns:m="{OOXML}/officeDocument/2006/math"'
    xml, notes = f"<w:document {names}><w:body>{body}</w:body></w:document>", f"<w:footnotes {names}>{footnotes}"
    return package("word/document.xml", xml, "footnotes", "footnotes.xml", notes + "</w:footnotes>")


def workbook(rows):
    names = f'xmlns="{OOXML}/spreadsheetml/2006/main" xmlns:r="{RELATION}"'
    xml = f'<workbook {names}><sheets><sheet name="Stock" sheetId="1" r:id="r1"/></sheets></workbook>'
    sheet = f"<worksheet {names}><sheetData>{rows}</sheetData></worksheet>"
    return package("xl/workbook.xml", xml, "worksheet", "worksheets/sheet1.xml", sheet)


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def text_of(document):
    document.save(saved := io.BytesIO())
    return document_text(saved.getvalue())


def rows_of(text):
    rows = [line for line in text.splitlines() if line.startswith("|") and "---" not in line]
    return [tuple(cell.strip() for cell in row[1:-1].split("|")) for row in rows]


def test_a_word_split_at_a_line_end_is_read_and_found_whole(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(["42"], [], ["A full reim-", "bursement."]))
    tools = {tool.name: tool for tool in file_tools(tmp_path, page_chars=2000)}
    expected = "[Page 1]\n42\n\n[Page 2]\n(no text)\n\n[Page 3]\nA full reimbursement."
    assert tools["read_file"].invoke({"path": "a.pdf"}) == expected
    assert tools["search_files"].invoke({"pattern": "reimbursement"}) == "a.pdf:8: A full reimbursement."


def test_a_compound_keeps_its_hyphen():
    data = pdf(["A well-", "known Anglo-", "Saxon is well-known."])
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(document_text, [data] * 8)) == {"[Page 1]\nA well-known Anglo-Saxon is well-known."}


def test_blank_pdf_cells_keep_their_columns():
    table = [("Item", "Deposit", "Fee"), ("Canoe", "50", "12"), ("Paddle", "", "3"), ("Vest", "5", "")]
    prose = ["Members may ask the club for a full reim-", "bursement of these fees.", "", ""]
    second = document_text(pdf(["Cover"], [*prose, *table, *[""] * 34, "417"])).partition("[Page 2]")[2]
    assert rows_of(second) == table
    assert second.count("reimbursement") == second.count("417") == 1


def test_a_filled_pdf_form():
    annotations = [
        "/Subtype/Widget/FT/Tx/T(f1)/TU(Name)/V<FEFF5F204E09>",
        "/Subtype/Widget/FT/Btn/T(agree)/V/Yes/AS/Yes/AP<</N<</Yes<<>>>>>>",
        "/Subtype/FreeText/Contents(Paid)",
    ]
    lines = document_text(pdf(["Form"], annotations=annotations)).splitlines()
    assert lines == ["[Page 1]", "Form", "[Field] Name: 张三", "[Field] agree: Yes", "[Note] Paid"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"<w:ins>{run('new')}</w:ins><w:del><w:r><w:delText>old</w:delText></w:r></w:del>", "new"),
        (f"<w:moveFrom>{run('here')}</w:moveFrom><w:moveTo>{run('there')}</w:moveTo>", "there"),
        (f"<w:sdt><w:sdtContent>{run('Ada')}</w:sdtContent></w:sdt>", "Ada"),
        (f"{run('re')}<w:r><w:rPr><w:b/></w:rPr><w:t>fund</w:t></w:r>", "refund"),
        (run("10") + '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3</w:t></w:r>', "10^3"),
        (run(r"C:\dir\_a_ 2**3*4 [x] &lt;y> $5 and $6"), r"C:\dir\_a_ 2**3*4 [x] <y> $5 and $6"),
        ("<m:oMath><m:f><m:num><m:r><m:t>a</m:t></m:r></m:num><m:den/></m:f></m:oMath>", r"$\frac{a}{}$"),
        (run("Free.") + '<w:r><w:footnoteReference w:id="2"/></w:r>', "Free.[^1]\n\n[^1]: Not to islands."),
    ],
    ids=["tracked", "moved", "form", "bold", "raised", "punctuation", "formula", "footnote"],
)
def test_word_paragraphs(content, expected):
    footnote = f'<w:footnote w:id="2"><w:p>{run("Not to islands.")}</w:p></w:footnote>'
    assert document_text(word(f"<w:p>{content}</w:p>", footnote * ("footnote" in content))) == expected


def test_word_numbering_headers_and_comments():
    document = docx.Document()
    for text in ("Book", "Pay"):
        paragraph = document.add_paragraph(text, style="List Number")
    document.add_comment(paragraph.runs, "By card?")
    document.sections[0].header.add_paragraph("Policy TP-77")
    assert set(text_of(document).split("\n\n")) == {
        "1. Book\n2. Pay",
        "[Header] Policy TP-77",
        "[Comment] By card?",
    }


def test_merged_word_cells_keep_their_columns():
    table = (document := docx.Document()).add_table(2, 3)
    table.cell(1, 0).merge(table.cell(1, 1))
    for place, text in {(0, 0): "Item", (0, 1): "Deposit", (0, 2): "Fee", (1, 0): "Paddle", (1, 2): "3"}.items():
        table.cell(*place).text = text
    assert rows_of(text_of(document))[-2:] == [("Item", "Deposit", "Fee"), ("Paddle", "", "3")]


def test_a_workbook_shows_hidden_rows_and_unsaved_formulas():
    row = '<row r="1"><c r="A1"><v>4</v></c><c r="C1"><f>A1*2</f><v>8</v></c></row>'
    hidden = '<row r="2" hidden="1"><c r="A2"><v>5</v></c><c r="B2"><f>A2*2</f><v/></c></row>'
    assert rows_of(document_text(workbook(row + hidden)))[-2:] == [("4", "", "8"), ("5", "=A2*2", "")]


def test_a_small_file_that_repeats_a_long_string_is_refused():
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 3000))
    with zipfile.ZipFile(saved := io.BytesIO(workbook(rows)), "a") as archive:
        strings = f'<sst xmlns="{OOXML}/spreadsheetml/2006/main"><si><t>{"x" * 20_000}</t></si></sst>'
        archive.writestr("xl/sharedStrings.xml", strings)
    with pytest.raises(NotText, match="too large"):
        document_text(saved.getvalue())


def test_slides():
    names = f'xmlns="{OOXML}/presentationml/2006/main" xmlns:a="{OOXML}/drawingml/2006/main" xmlns:r="{RELATION}"'
    xml = f'<presentation {names}><sldIdLst><sldId id="256" r:id="r1"/></sldIdLst></presentation>'
    shape = "<sp><txBody><a:p><a:r><a:t>Sales rose</a:t></a:r></a:p></txBody></sp>"
    slide = f"<sld {names}><cSld><spTree>{shape}</spTree></cSld></sld>"
    assert "Sales rose" in document_text(package("ppt/presentation.xml", xml, "slide", "slides/slide1.xml", slide))


def test_piped_text_names_a_guessed_encoding(pawl, provider):
    provider.add(say("Done."))
    text = "Привет, это отчёт о продажах за прошлый месяц."
    assert "read as cp1251, a guess" in pawl("run", "Sum up", input=text.encode("cp1251")).stderr
    assert provider.requests[0]["messages"][-1]["content"].endswith(text)


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"
REFUSED = {
    "an image": lambda: b"\x89PNG\r\n\x1a\n\0\0\0\r",
    "archive": lambda: zipped({"a.txt": "text"}),
    "damaged document": lambda: word(f"<w:p>{run('Hi')}</w:p>")[:200],
    "damaged PDF": lambda: b"%PDF-1",
    "password": lambda: pdf(["Hi"], trailer=LOCK),
    "scan": lambda: pdf([]),
    "no text": lambda: word("<w:p/>"),
    "too large": lambda: word(" " * MAX_XML_BYTES),
    "3000 pages": lambda: pdf(*[[]] * 3001),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_says_why(message):
    with pytest.raises(NotText, match=message):
        document_text(REFUSED[message]())


def test_a_page_that_anydoc_takes_for_a_scan_is_not_sent_to_its_service(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as service:
        monkeypatch.setenv("FIRECRAWL_API_URL", f"http://127.0.0.1:{service.getsockname()[1]}")
        assert document_text(pdf(["42"])) == "[Page 1]\n42"
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()


@seeded
@given(st.sampled_from([pdf(["a-", "b", ("c", "d")]), word(f"<w:p>{run('Hi')}</w:p>")]), st.data())
def test_a_damaged_file_gives_text_or_a_message(data, draws):
    at = draws.draw(st.integers(5, len(data)))
    try:
        assert document_text(data[:at] + draws.draw(st.binary(min_size=4, max_size=4)) + data[at + 4 :])
    except NotText as refusal:
        assert str(refusal).endswith(".")
