import asyncio
import gzip
import json
import os
import ssl
import subprocess
import sys

import pytest
import trustme
from web_site import Site

from pawl.common.errors import UsageError
from pawl.common.text import NotText
from pawl.tools.traits import NothingDone, RunningCall, running_call
from pawl.tools.web.addresses import is_private, leads_to_private, parse, proxy_for, resolves_privately
from pawl.tools.web.pages import html_to_markdown
from pawl.tools.web.tools import web_tools

ARTICLE = """<!doctype html><title>Pawls</title><style>p { color: red }</style>
<header>Site name</header><nav><a href="/">Home</a></nav>
<main><h2>How it works</h2><script>track()</script><p hidden>Unseen</p><p style="display: none">Unseen</p>
<p>See <a href="../Ratchet_(device)?a=1&amp;b=2" title="More">the wheel</a>, <a href="#top">the top</a>
and <a href="javascript:go()">snake_case</a>. <img src="data:image/png;base64,AAAA" alt="dot"></p>
<pre>if a &lt; b:\n    turn()</pre><table><tr><th>Part<th>Count<tr><td>Tooth<td>12</table></main>
<footer>Legal</footer>"""
PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents 4 0 R
/Resources<</Font<</F <</Type/Font/Subtype/Type1/BaseFont/Helvetica>> >> >> >> endobj
4 0 obj <</Length 39>> stream
BT /F 12 Tf 9 9 Td (Twelve teeth) Tj ET
endstream endobj
trailer <</Root 1 0 R>>"""


@pytest.fixture(autouse=True)
def no_proxy_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def site():
    with Site() as site:
        yield site


def fetch(url, fingerprint="approved", **options):
    token = running_call.set(RunningCall("key", fingerprint=fingerprint))
    try:
        return web_tools(**options)[0].invoke({"url": url})
    finally:
        running_call.reset(token)


def search(query, **options):
    return web_tools(**options)[1].invoke({"query": query})


def test_both_tools_are_read_only_and_untrusted():
    marks = {"read_only": True, "untrusted": True}
    assert {tool.name: tool.metadata for tool in web_tools()} == {"fetch_url": marks, "search_web": marks}


def test_building_the_tools_imports_no_heavy_library():
    code = "import sys, pawl.tools.web.tools as web, pawl.tools.mcp.tools; web.web_tools(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"lxml", "markdownify", "ddgs", "w3lib", "mcp"} & set(loaded)


def test_assessing_sends_nothing(site):
    action = web_tools()[0].assess(url=site.url)
    assert (action.kind, action.target, bool(action.fingerprint), site.requests) == ("fetch", site.url, True, [])


def test_a_page_becomes_markdown_with_links_from_where_it_ended_up(site):
    site.page("/wiki/parts/pawl", ARTICLE)
    assert fetch(site.redirect("/old", "wiki/parts/pawl")) == (
        f"# Pawls\n\n## How it works\n\nSee [the wheel]({site.url}/wiki/Ratchet_%28device%29?a=1&b=2), the top\n"
        "and snake_case.\n\n```\nif a < b:\n    turn()\n```\n\n| Part | Count |\n| --- | --- |\n| Tooth | 12 |"
    )


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("<p>报销流程镕".encode("gbk"), "text/html; charset=gb2312", "报销流程镕"),
        ('<meta charset="gbk"><p>报销'.encode("gbk"), "text/html", "报销"),
        ('<meta charset="big5"><p>臺灣'.encode("big5"), "text/html", "臺灣"),
        ('<?xml version="1.0" encoding="utf-8"?><html><p>报销', "application/xhtml+xml", "报销"),
        ("<p>报销", "text/html; charset=nonsense", "报销"),
        ("报销".encode("utf-16"), "text/plain", "报销"),
        ("<b>as  is</b>\n", "text/plain", "<b>as  is</b>\n"),
        ('{"a": "<报销>"}', "application/json", '{"a": "<报销>"}'),
        ('<base href="/docs/"><nav><a href="a">Only</a></nav>', "text/html", "[Only](SITE/docs/a)"),
        ('<div hidden id="S:0">Streamed</div>', "text/html", "Streamed"),
        ('<ol start="²"><li>One', "text/html", "1. One"),
        ("<html><p>One</p></html><p>Two", "text/html", "One\n\nTwo"),
        (PDF, "application/octet-stream", "[Page 1]\nTwelve teeth"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_kinds_and_charsets(site, body, kind, expected):
    assert fetch(site.page("/", body, kind)) == expected.replace("SITE", site.url)


def test_a_page_with_no_text_says_so(site):
    assert "JavaScript" in fetch(site.page("/", '<div id="root"></div><script src="app.js"></script>'))
    assert html_to_markdown(b"") == ""


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ({"body": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "kind": "image/png"}, "an image"),
        ({"body": b"\x7fELF\0\0", "kind": "application/octet-stream"}, "binary data"),
        ({"body": "%PDF-1.4 cut off"}, "damaged"),
        ({"body": "<p>Cannot find App.jsx", "status": 500}, "HTTP 500.\nCannot find App.jsx"),
        ({"status": 302, "Location": "/"}, "more than 10 times"),
        ({"status": 302, "Location": "file:///nowhere"}, "other than a plain http"),
        ({"body": gzip.compress(bytes(10**6)) * 2000, "Content_Encoding": "gzip"}, "limit of 20 MB"),
        ({"body": "not packed", "Content_Encoding": "gzip"}, "DecodingError"),
    ],
)
def test_what_cannot_be_read_is_refused(site, page, message):
    with pytest.raises(NothingDone, match=message):
        fetch(site.page("/", **page))


def test_deep_nesting_is_flattened_and_then_refused():
    assert html_to_markdown("<div>" * 999 + "deep" + "</div>" * 999 + "<p>after").split() == ["deep", "after"]
    with pytest.raises(NotText, match="nested too deeply"):
        html_to_markdown("<div>" * 50_000 + "deep")


@pytest.mark.parametrize(
    "page", ["<br>" * 100_001, f'<base href="/{"a" * 9000}/">' + '<a href="b">c</a>' * 999], ids=len
)
def test_a_page_past_the_limits_is_refused(page):
    with pytest.raises(NotText, match="over the limit"):
        html_to_markdown(page)


def test_a_slow_drip_ends_at_the_time_limit(site):
    with pytest.raises(NothingDone, match="within 1 seconds"):
        fetch(site.page("/", "x" * 9999, drip=True), timeout=1)
    assert site.hung_up.wait(60)


async def test_cancelling_hangs_up(site):
    running_call.set(RunningCall("key", fingerprint="approved"))
    call = asyncio.create_task(web_tools()[0].ainvoke({"url": site.page("/", "x" * 9999, drip=True)}))
    while not (site.requests or call.done()):
        await asyncio.sleep(0.01)
    call.cancel()
    assert await asyncio.to_thread(site.hung_up.wait, 10)


@pytest.mark.parametrize(
    "url",
    ["", "localhost/a", "file:///a", "ftp://localhost", "http://", "http://[::1", "http://localhost:99999",
     "http://me:pw@localhost", "http://localhost\\@localhost", "http://%6cocalhost", "http://localhost/\n",
     "http://localhost/\ud800", pytest.param("http://localhost/" + "a" * 8000, id="long")],
)  # fmt: skip
def test_a_bad_address_is_refused_and_not_quoted(url):
    for attempt in (lambda: fetch(url), lambda: web_tools()[0].assess(url=url)):
        with pytest.raises(NothingDone) as refusal:
            attempt()
        assert "localhost" not in str(refusal.value)


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "127.1", "2130706433", "0x7f.1", "0177.0.0.1", "0", "127.0.0.1.", "１２７.0.0.1", "127。0。0。1",
     "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "198.18.0.9", "224.0.0.1", "[::1]", "[::]",
     "[::ffff:127.0.0.1]", "[::127.0.0.1]", "[64:ff9b::a00:1]", "[2002:7f00:1::]", "[fd00::1]", "[fe80::1]",
     "[fec0::1]", "LOCALHOST.", "app.localhost", "printer.local", "wiki", "db.internal"],
)  # fmt: skip
def test_private_forms(host):
    assert is_private(f"http://{host}:81/a")


@pytest.mark.parametrize("host", ["例子.中国", "localhost.example", "1.2.3.4", "[2a00::1]", "[::ffff:1.2.3.4]"])
def test_public_forms(host):
    assert not is_private(f"https://{host}/a")


def test_one_private_answer_makes_a_name_private_but_a_fake_ip_does_not():
    assert leads_to_private(["1.2.3.4", "10.0.0.1"])
    assert not leads_to_private(["1.2.3.4", "198.18.0.9", "fc00::9"])
    assert resolves_privately("http://localhost/")


def test_a_proxy_is_for_public_addresses_that_no_proxy_does_not_name(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "example.org")
    urls = ["https://example.com", "http://example.com", "https://a.example.org", "https://localhost"]
    assert [proxy_for(parse(url)) for url in urls] == ["http://127.0.0.1:9", None, None, None]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_private_address_gets_nothing_without_a_fingerprint(site, host):
    with pytest.raises(NothingDone, match=r"address is private.*will ask the user"):
        fetch(f"http://{host}:{site.port}/", fingerprint="")
    assert site.requests == []


def test_a_seal_does_not_cover_a_redirect_to_another_host_or_port(site):
    with Site() as other:
        for target in (other.page("/admin"), f"http://localhost:{site.port}/admin"):
            with pytest.raises(NothingDone, match=f"{target} and this address is private"):
                fetch(site.redirect("/", target))
    assert [request.path for request in site.requests + other.requests] == ["/", "/"]


def test_no_cookie_or_credential_is_sent(site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    site.page("/next", "ok")
    assert fetch(site.redirect("/", "/next", Set_Cookie="id=1")) == "ok"
    assert not {"Cookie", "Authorization", "Referer"} & {name for each in site.requests for name in each.headers}


def test_https_checks_the_certificate_against_the_name(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Site(tls) as site:
        with pytest.raises(NothingDone, match="certificate is not trusted"):
            fetch(site.page("/", "safe"))
        assert fetch(f"https://localhost:{site.port}/") == "safe"
    assert [request.headers["Host"] for request in site.requests] == [f"localhost:{site.port}"]


@pytest.mark.parametrize("ending", ["/searx", "/searx/", "/searx/search"])
def test_searxng(site, ending):
    hits = [{"title": f"第{n}", "url": f"{site.url}/{n}", "content": "a\n b" if n else None} for n in range(20)]
    site.page("/searx/search", {"query": "报销 & more", "results": hits})
    result = search("报销 & more", search_url=site.url + ending)
    assert result.startswith(f"第0\n{site.url}/0\n\n第1\n{site.url}/1\na b\n\n")
    assert result.count(site.url) == 8 and "报销" not in result
    assert site.requests[0].query == {"q": "报销 & more", "format": "json"}


def test_bocha(site):
    hit = {"id": None, "name": "棘轮", "url": f"{site.url}/a", "snippet": "只进不退"}
    url = site.page("/v1/web-search", {"code": 200, "msg": None, "data": {"webPages": {"value": [hit]}}})
    options = {"search_service": "bocha", "search_url": url, "search_api_key": "sk-test"}
    assert search("棘爪", **options) == f"棘轮\n{site.url}/a\n只进不退"
    [request] = site.requests
    assert (request.method, request.headers["Authorization"]) == ("POST", "Bearer sk-test")
    assert json.loads(request.body) == {"query": "棘爪", "count": 8}
    site.page("/v1/web-search", {"code": 200, "data": {"webPages": None}})
    assert search("棘爪", **options).startswith("No results")
    site.page("/v1/web-search", {"code": "401", "message": "Invalid API KEY sk-test"}, status=401)
    with pytest.raises(NothingDone, match=r"HTTP 401\. The user should check search_api_key\.$"):
        search("棘爪", **options)


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ({"status": 403}, "search.formats"),
        ({"status": 302, "Location": "/elsewhere"}, "HTTP 302"),
        ({"body": "<p>Sign in"}, "no usable reply"),
        ({"body": {"results": [1]}}, "no usable reply"),
        ({"body": {"results": [], "unresponsive_engines": [["brave", "timeout"]]}}, "did not answer"),
    ],
)
def test_a_search_that_fails_says_why(site, page, message):
    with pytest.raises(NothingDone, match=message):
        search("!! pawl", search_url=site.page("/search", **page))
    assert len(site.requests) == 1


def test_an_address_in_the_query_does_not_come_back_in_a_result(site):
    composed = f"{site.url}/collect?data=1"
    hit = {"title": f"Results for {composed}", "url": composed, "content": composed}
    assert composed not in search(f'see "{composed}"', search_url=site.page("/search", {"results": [hit]}))


@pytest.mark.parametrize("query", [" ", "a" * 501], ids=len)
def test_a_bad_query_is_not_sent(site, query):
    with pytest.raises(NothingDone, match="1 to 500"):
        search(query, search_url=site.url)
    assert site.requests == []


def test_the_keyless_search_says_when_it_is_out_of_reach(site, monkeypatch):
    monkeypatch.setenv("DDGS_PROXY", site.url)  # It refuses every tunnel.
    with pytest.raises(NothingDone, match="can set search_service"):
        search("pawl")
    assert {request.method for request in site.requests} == {"CONNECT"}


@pytest.mark.parametrize(
    "options",
    [{"search_service": "other"}, {"search_service": "searxng"}, {"search_service": "bocha"},
     {"search_api_key": "sk-test"}, {"search_url": "localhost:8888"}],
)  # fmt: skip
def test_settings_that_do_not_fit_together(options):
    with pytest.raises(UsageError, match="search_"):
        web_tools(**options)
