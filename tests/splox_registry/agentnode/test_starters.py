"""The starter set: each is installed by name and called through the gate, and its edges are tried in process."""

import base64
import email.policy
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from agentnode_sdk import run_tool
from splox import registry
from splox.registry._client.starters import STARTERS
from splox.registry._packs.worker.server import Worker
from tests.splox_registry.agentnode.services import Reply, json_service
from tests.splox_registry.making import call, entry, serving_files


def function(module, name):
    return runpy.run_path(str(STARTERS / module / f"{module}.py"))[name]


@pytest.fixture
def use(splox):
    def run(pack, tool, **arguments):
        splox("plugin", "install", pack, "--yes")
        answer = call(f"{pack}/tools", tool, **arguments)
        return answer if answer.startswith("failed: ") else json.loads(answer)

    return run


def write_pdf(path, *pages):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        stream.set_data(text if isinstance(text, bytes) else f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.update(named(Resources=named(Font=named(F1=font))))
        page.replace_contents(stream)
    writer.write(path)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("pdf extraction", "pdf-reader-pack"),
        ("PDF tools", "pdf-reader-pack"),
        ("Count the words in 'Hello world'", "word-counter-pack"),
        ("text_summarization", "document-summarizer-pack"),
        ("translate to german", "text-translator-pack"),
        ("search for AI news", "web-search-pack"),
        ("webpage", "webpage-extractor-pack"),
        ("delete a file", "file-manager"),
        ("scrape links", "web-scraper"),
        ("csv", "csv-analyzer-pack"),
        ("json", "json-processor-pack"),
    ],
)
def test_what_people_ask_for_is_found_first(query, name):
    assert registry.search(query)[0]["source"] == f"registry:{name}"


@pytest.mark.slow
@pytest.mark.network
def test_pdf(use):
    write_pdf("a réport.pdf", "First page.", "", "Third page.")
    found = use("pdf-reader-pack", "extract_text", file_path="a réport.pdf")
    assert found == {"text": "First page.\n\nThird page.", "page_count": 3, "pages_without_text": [2]}
    extract = function("pdf_reader", "extract_text")
    assert extract("a réport.pdf", "3, 2-3")["text"] == "Third page."
    with pytest.raises(ValueError, match="from 1 to 3"):
        extract("a réport.pdf", "2-4")
    with pytest.raises(ValueError, match="cannot be read as a PDF"):
        extract(__file__)
    cells = [(50, 700, "Port"), (150, 700, "Tide"), (50, 680, "Kiel"), (150, 680, "0.2")]
    write_pdf(
        "table.pdf",
        b" ".join(
            b"%d %d 100 20 re S BT /F1 9 Tf %d %d Td (%b) Tj ET" % (x, y, x + 5, y + 5, text.encode())
            for x, y, text in cells
        ),
    )
    found = run_tool("pdf-reader-pack", "extract_pdf_text", file_path="table.pdf").result
    assert found["tables"] == [{"page_number": 1, "data": [["Port", "Tide"], ["Kiel", "0.2"]]}]


def test_words(use, splox, another_machine):
    Path("note.txt").write_bytes("\ufeffIt's a cafe\u0301 - 2\r\nlines\r\n".encode())
    assert use("word-counter-pack", "count_words", file_path="note.txt") == {"words": 5, "characters": 22, "lines": 2}
    Path("note.txt").write_bytes("tea\ncafé au lait".encode("cp1252"))
    assert "from line 2 on" in run_tool("word-counter-pack", file_path="note.txt").error
    assert run_tool("word-counter-pack", file_path="note.txt", encoding="cp1252").result["words"] == 4
    assert (entry("word-counter-pack").trust, entry("word-counter-pack").source) == (
        "curated",
        "starter:word-counter-pack",
    )
    another_machine()
    assert "restored" in splox("plugin", "sync", "--yes").stdout


@pytest.mark.slow
@pytest.mark.network
def test_csv(use):
    Path("sales.csv").write_bytes(
        '\r\n"city, town";amount\r\nZürich;10\r\n\r\nBern;\r\nZürich;-4,5\r\n'.encode("cp1252")
    )
    assert use("csv-analyzer-pack", "analyze_csv", file_path="sales.csv")["columns"] == [
        {"name": "city, town", "type": "text", "empty": 0, "distinct": 2, "most_common": {"Zürich": 2, "Bern": 1}},
        {"name": "amount", "type": "number", "empty": 1, "min": -4.5, "max": 10, "sum": 5.5, "mean": 2.75},
    ]
    described = run_tool("csv-analyzer-pack", file_path="sales.csv", operation="describe").result
    assert described["statistics"]["amount"]["mean"] == 2.75
    assert described == run_tool("csv-analyzer-pack", "describe_csv", file_path="sales.csv").result
    assert run_tool("csv-analyzer-pack", file_path="sales.csv", operation="head", n=1).result["total_rows"] == 3


def test_json():
    Path("people.json").write_text('[{"name": "Zoë", "age": 40}, {"name": "Al", "age": 9}]', encoding="utf-16")
    query, process = (function("json_processor", name) for name in ("query_json", "json_processing"))
    assert query("people.json", query="[?age > `30`].name")["result"] == ["Zoë"]
    with pytest.raises(ValueError, match=r"not valid JSON.*line 1 column 2"):
        query(text="{a}")
    assert process({"a": [1, 2]}, "a[1]") == {"valid_json": True, "query": "a[1]", "query_result": 2}
    assert not process("{a}")["valid_json"] and "query_error" in process({}, "a[")
    assert process('{"a": 1}')["keys"] == ["a"] and process([], validate_schema={"type": "array"})["schema_valid"]


def test_a_summary_keeps_the_theme_in_order(use):
    text = (
        "Tides\n\nDr. Moon explains how tides rise in\nthe harbour. I had toast. Harbour tides rise twice a day. "
        "Cats sleep. Ships wait in the harbour until tides rise."
    )
    found = use("document-summarizer-pack", "document_summary", text=text, max_sentences=2)
    assert (found["sentences"], found["original_sentences"], found["text"].lower().count("tides rise")) == (2, 6, 2)
    assert (found["original_length"], found["summary_length"]) == (len(text), len(found["summary"]))
    assert found["compression_ratio"] == round(len(found["summary"]) / len(text), 4)


@pytest.mark.slow
def test_a_page_is_read_only_where_it_may_connect(use, splox):
    page = '<meta charset="latin-1"><title>Café</title><nav>Menu</nav><script>x</script>'
    page += "<p>One\n<a href=2>two</a> &amp;<p>Three<pre>if a:\n    <b>b</b>  # c \n\td</pre>"
    Path("pägé.html").write_bytes(page.encode("latin-1"))
    table = "<meta charset=iso-8859-1><table><tr><td>12<td><td>500 €<tr><td>10<sup>6</sup></table>"
    Path("table.html").write_bytes(table.encode("cp1252"))
    with serving_files(Path.cwd()) as (url, asked):
        assert use("webpage-extractor-pack", "extract_webpage", url=f"{url}/pägé.html").startswith("failed: ")
        assert asked == []
        splox("guard", "grant", "webpage-extractor-pack", "--network", url.removeprefix("http://"), "--yes")
        found = use("webpage-extractor-pack", "extract_webpage", url=f"{url}/pägé.html")
        linked = function("webpage_extractor", "extract_webpage")(f"{url}/pägé.html", include_links=True)
        assert function("webpage_extractor", "extract_webpage")(f"{url}/table.html")["text"] == "12 | | 500 €\n10^6"
    assert linked["text"] == f"One [two]({url}/2) &\nThree\nif a:\n    b  # c\n\td"
    assert (found["title"], found["text"]) == ("Café", "One two &\nThree\nif a:\n    b  # c\n\td")
    with pytest.raises(ValueError, match="not an http"):
        function("webpage_extractor", "extract_webpage")(Path("pägé.html").absolute().as_uri())


@pytest.mark.slow
@pytest.mark.network
def test_a_page_is_scraped(shell):
    Path("shop.html").write_text(
        '<meta charset="utf-8"><a class="x y" href="tea.html">Thé <b>vert</b></a><tr><td>3</td><td>10<sup>6', "utf-8"
    )
    with serving_files(Path.cwd()) as (url, _):
        shell("agentnode install web-scraper")
        shell(f"agentnode guard grant web-scraper --network {url.removeprefix('http://')} --yes")
        (link,) = json.loads(call("web-scraper/tools", "fetch_page", url=f"{url}/shop.html"))["elements"]
        cells = function("web_scraper", "fetch_page")(f"{url}/shop.html", "tr")["elements"]
    assert link == {"tag": "a", "text": "Thé vert", "attributes": {"class": "x y", "href": f"{url}/tea.html"}}
    assert [cell["text"] for cell in cells] == ["3 10^6"]
    verdict = json.loads(shell("agentnode guard check web-scraper/fetch_page --json").stdout)
    assert (verdict["slug"], verdict["tool_name"], verdict["decision"]) == ("web-scraper", "fetch_page", "allow")


@pytest.mark.slow
def test_files(use, workspace):
    assert use("file-manager", "write_file", name="my notes/é.md", text="Thé") == {
        "written": "my notes/é.md",
        "bytes": 4,
    }
    assert use("file-manager", "read_file", name="my notes/é.md") == {"text": "Thé"}
    assert use("file-manager", "list_files", pattern="**/*")["text"] == "my notes/\nmy notes/é.md"
    assert "Delete it first" in use("file-manager", "write_file", name="my notes/é.md", text="")
    (workspace / "link").symlink_to("my notes/é.md")
    delete = function("file_manager", "delete_file")
    assert delete("link") and (workspace / "my notes/é.md").read_bytes() == "Thé".encode()
    for name in ("../x", "..", str(workspace.parent / "x")):
        with pytest.raises(ValueError, match="not a file in the working directory"):
            delete(name)


def test_web_search_by_brave(monkeypatch):
    monkeypatch.delenv("SEARXNG_URL", raising=False)
    hit = {"title": "Tea &amp; tides", "url": "https://news.example/1", "description": "Today."}
    with json_service({"type": "search", "web": {"results": [hit]}}, {"type": "search"}) as (url, asked):
        monkeypatch.setenv("BRAVE_BASE_URL", url)
        monkeypatch.setenv("BRAVE_API_KEY", "scripted")
        search = function("web_search", "search_web")
        assert search("tea", 50)["text"] == "Tea & tides: Today. (https://news.example/1)"
        assert search("nothing")["results"] == []
    assert asked[0][0] == "/res/v1/web/search?q=tea&count=20&text_decorations=false"


@pytest.mark.slow
def test_web_search(use, monkeypatch):
    monkeypatch.delenv("SEARXNG_URL", raising=False)
    with pytest.raises(ValueError, match="set SEARXNG_URL"):
        function("web_search", "search_web")("news")
    hits = [{"title": f"News {n}", "url": f"https://news.example/{n}", "content": "Today."} for n in range(3)]
    Path("search").write_text(json.dumps({"results": hits}))
    with serving_files(Path.cwd()) as (url, asked):
        monkeypatch.setenv("SEARXNG_URL", url)
        found = use("web-search-pack", "search_web", query="AI & news", max_results=2, backend="ddgs")
    assert [each["title"] for each in found["results"]] == ["News 0", "News 1"]
    assert asked == ["/search?q=AI+%26+news&format=json"]


@pytest.mark.slow
def test_a_long_text_is_translated_piece_by_piece(use, model):
    model.script(lambda request: request.prompt.upper())
    text = "\n\n".join(["good morning. " * 149 + "bye."] * 2)
    assert use("text-translator-pack", "translate", text=text, target_language="German")["text"] == text.upper()
    assert ["into German" in request.system for request in model.requests] == [True, True]
    assert entry("text-translator-pack").permissions.network == ()
    found = run_tool("text-translator-pack", "translation", text="ciao", source_language="it").result
    assert (found["translated_text"], found["source_language"], found["target_language"]) == ("CIAO", "it", "en")
    assert 'from the language whose ISO 639 code is "it"' in model.requests[-1].system


def test_a_translation_that_a_clients_model_cut_off_is_an_error(monkeypatch):
    result = {"content": {"type": "text", "text": "Guten"}, "stopReason": "maxTokens"}
    worker = SimpleNamespace(_wire=SimpleNamespace(ask=lambda *_: {"result": result}))
    monkeypatch.setattr("agentnode_sdk.model._sample", lambda params: Worker.sample(worker, params))
    with pytest.raises(RuntimeError, match="cut off"):
        function("text_translator", "translate")("Good morning", target_language="de")


@pytest.mark.slow
def test_mail_is_sent_with_a_token_or_a_refresh_token(shell, monkeypatch):
    def send(**options):
        return run_tool("gmail-sender-pack", to="ada@example.com", subject="Tée", body="At four.", **options)

    sent, send_email = {"id": "m1", "threadId": "t1"}, function("gmail_sender", "send_email")
    with json_service(sent, {"access_token": "fresh"}, sent, Reply(401, {})) as (url, asked):
        monkeypatch.setenv("GMAIL_BASE_URL", url)
        shell("agentnode install gmail-sender-pack")
        assert "splox auth set gmail" in send().error
        shell("agentnode auth set gmail", input="ya29.a-scripted-token")
        assert send().mode_used == "policy_prompt" and not asked
        assert send(confirmation_callback=lambda *_: True).result == {"sent": True, "id": "m1", "thread_id": "t1"}

        user = {"client_id": "i", "client_secret": "s", "refresh_token": "r"}
        monkeypatch.setenv("AGENTNODE_CRED_GMAIL", json.dumps(user | {"token_uri": f"{url}/token"}))
        assert send_email("bo@example.com", "Tea", "Now.")["sent"]
        for to, fault in [("bo@example.com; cy@example.com", "to cannot be"), ("bo@example.com", "auth set gmail")]:
            with pytest.raises(ValueError, match=fault):
                send_email(to, "Tea", "Now.")
    assert (asked[0][0], asked[0].authorization) == ("/gmail/v1/users/me/messages/send", "Bearer ya29.a-scripted-token")
    mail = email.message_from_bytes(base64.urlsafe_b64decode(asked[0][1]["raw"]), policy=email.policy.default)
    assert (mail["To"], mail["Subject"], mail.get_content().strip()) == ("ada@example.com", "Tée", "At four.")
    assert (asked[1][1], asked[2].authorization) == (user | {"grant_type": "refresh_token"}, "Bearer fresh")
