import json
import os
import stat
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent_plugins.documents import (
    DocumentError,
    did_you_mean,
    parse_frontmatter,
    parse_json,
    parse_toml,
    parse_yaml,
    printable,
    read_frontmatter,
    read_json,
    read_text,
    read_yaml,
    replacing,
    write_atomic,
)

words = st.text("abcxyz :#\"'\\{}[],\né", max_size=8)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=10,
)


@pytest.fixture(params=["libyaml", "pure Python"])
def either_parser(request, monkeypatch):
    if request.param == "pure Python":
        monkeypatch.delattr(yaml, "CSafeLoader", raising=False)


def refusal(parse, text):
    with pytest.raises(DocumentError) as caught:
        parse(text, "file")
    return caught.value


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (read_json, '{\n"a": "é"\n}', {"a": "é"}),
        (read_yaml, "\na: |\n  x\n  y\n", {"a": "x\ny\n"}),
        (read_frontmatter, "---\na: >\n  x\n  y\n---\n", {"a": "x y\n"}),
    ],
)
def test_bom_and_line_endings_make_no_difference(tmp_path, bom, newline, read, text, expected):
    (tmp_path / "my file").write_bytes((bom + text.replace("\n", newline)).encode())
    document = read(tmp_path / "my file")
    assert (document.data, document.line("a")) == (expected, 2)


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("latin-1", 2)])
def test_another_encoding_is_named(tmp_path, encoding, line):
    (tmp_path / "f").write_text("a\nmarée", encoding=encoding)
    with pytest.raises(DocumentError, match=f"f:{line}: the file is not UTF-8"):
        read_text(tmp_path / "f")


def test_what_is_no_small_regular_file_is_refused_unread(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "large").touch()
    os.truncate(tmp_path / "large", 8 * 2**20 + 1)
    for name, cause in [
        ("pipe", "not a regular file"),
        ("large", "limit is 8,388,608"),
        ("absent", "No such file"),
        ("a\0", "no file can"),
    ]:
        with pytest.raises(DocumentError, match=cause):
            read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('{\n"a": 1,\n"b" 2}', 3, "line 3, column 5"),
        ('{"a": [1,]}', 1, "Remove the comma"),
        ('{\n// note\n"a": 1}', 2, "Remove the comment"),
        ("", 1, "empty"),
        ("```json\n{}\n```", 1, "code fence"),
        ("{“a”: 1}", 1, "U+201C"),
        ('{\n"a": NaN}', 2, "NaN is not a JSON value"),
        ('{\n"a": NaNa}', 2, "Expecting ','"),
        ("[1,\n1e999]", 2, "1e999 is too large a number"),
        ('{"x": {"a": 1,\n"a": 2}}', 2, "duplicate key 'a': it has another value on line 1"),
        ("[" * 101 + "]" * 101, 1, "more than 100 levels"),
    ],
)
def test_json_errors_name_line_and_cause(text, line, words):
    error = refusal(parse_json, text)
    assert error.line == line
    assert words in str(error)


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: [1\nc: 2\n", 2, "brackets"),
        ('a: 1\nb: "open\nc: 2\n', 2, "quotes"),
        ("a:\n\tb: 1\n", 2, "not tabs"),
        ("a: 1\nb:\xa0c\nd: 2\n", 2, "no-break spaces"),
        ("name:\xa0tides\ndescription: d\n", 1, "no-break spaces"),
        ("name:\xa0tides\nlicense:\xa0MIT\n", 1, "no-break spaces"),
        ("a:\n  b:\u3000c\n", 2, "ideographic spaces"),
        ("```yaml\na: 1\n```\n", 1, "code fence"),
        ("a: 1\nb: c: d\n", 2, "Put quotes around"),
        ("a: 1\nb: 2\na: 3\n", 3, "duplicate key 'a': it has another value on line 1"),
        ("a: 1\n---\na: 2\n", 3, "second YAML document"),
        ("a: 1\nb: \x01\n", 2, r"'\x01' is not allowed"),
        ("a: !!python/object/apply:os.getcwd []\n", 1, "unknown YAML tag"),
        ("a: {{ name }}\n", 1, "Put quotes around"),
        ("a: &loop [*loop]\n", 1, "no finished anchor"),
        ("a: " + "[" * 101 + "]" * 101, 1, "more than 100 levels"),
    ],
)
def test_yaml_errors_name_line_and_cause(text, line, words):
    error = refusal(parse_yaml, text)
    assert error.line == line
    assert words in str(error)


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_nesting_is_accepted_up_to_the_limit_and_never_crashes(parse):
    assert str(parse("[" * 100 + "]" * 100, "file").data).count("[") == 100
    assert "nest" in str(refusal(parse, "[" * 300_000 + "]" * 300_000))
    assert parse('{"a": 1, "a": 1}', "file").data == {"a": 1}  # nothing is ambiguous here


def test_aliases_cannot_multiply_size_or_depth():
    wide = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
    deep = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
    assert "aliases expand past the limit" in str(refusal(parse_yaml, wide))
    assert "more than 100 levels" in str(refusal(parse_yaml, deep))


@pytest.mark.usefixtures("either_parser")
def test_yaml_values_are_what_their_author_meant():
    document = parse_yaml(
        "---\non: no\nday: 2026-01-02\ntime: 12:30\nzip: 007\nv: 1.10\nn: 1_000\nq: '1'\nt: !!str 1\n1: True\nnone:\n"
        "base: &base {a: 1, b: 2}\nmore: {<<: *base, b: 3}\n---\n",
        "file",
    )
    assert document.data == {
        "on": "no",
        "day": "2026-01-02",
        "time": "12:30",
        "zip": "007",
        "v": 1.1,
        "n": 1000,
        "q": "1",
        "t": "1",
        "1": True,
        "none": None,
        "base": {"a": 1, "b": 2},
        "more": {"a": 1, "b": 3},
    }
    assert (document.as_written("v"), document.as_written("q")) == ("1.10", None)
    assert parse_yaml("# nothing\n", "file").data is None


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_a_location_gives_its_line_or_its_parents(parse):
    document = parse('{"a": [\n"]",\n{"b":\n1}],\n"c": {}}', "file")
    locations = [("a",), ("a", 0), ("a", 1, "b"), ("c",), ("c", "absent")]
    assert [document.line(*location) for location in locations] == [1, 2, 3, 5, 5]
    assert str(document.error(("c",), "it is empty", "Fill it.")) == "file:5: it is empty. Fill it."


@given(st.dictionaries(words, json_values, max_size=4))
@pytest.mark.slow
def test_what_is_dumped_is_read_back_with_each_key_on_its_line(data):
    assert parse_yaml(yaml.safe_dump(data), "file").data == data
    text = json.dumps(data, indent=1)
    document = parse_json(text, "file")
    assert document.data == data
    for key in data:
        assert text.split("\n")[document.line(key) - 1].startswith(f" {json.dumps(key)}:")


pieces = st.sampled_from([*"ab :#\"'\\,[{&é1\t\xa0\x85\u2028", "true", "null", ": ", " #", "Use it"])
values = st.builds(str.format, st.sampled_from(["a{}", '"{}"', "{}"]), st.lists(pieces, max_size=4).map("".join))


@given(st.lists(st.tuples(st.sampled_from(["name", "allowed-tools", "null"]), values), min_size=1, max_size=2))
def test_flat_fields_are_read_as_the_full_parser_reads_them(fields):
    def outcome(text):
        try:
            found = parse_yaml(text, "file", first_line=2)
        except DocumentError as error:
            return error.line, error.message
        return found.data, found.line(), [(found.line(key), found.as_written(key)) for key, _ in fields]

    text = "".join(f"{key}: {value}\n" for key, value in fields)
    with patch("agent_plugins.documents._yaml._flat_mapping", return_value=None):
        expected = outcome(text)
    assert outcome(text) == expected


@given(st.text("ab1-:#&*![]{}\"'|>%@`,?< \t\n\r\x00\x85\u2028\ufeff", max_size=30))
def test_any_text_gives_data_or_one_line_of_error(text):
    for parse, source in [(parse_json, text), (parse_yaml, text), (parse_frontmatter, f"---\na: {text}\n---\n")]:
        try:
            outcome = json.dumps(parse(source, "file").data)
        except DocumentError as error:
            outcome = str(error)
        assert len(outcome.splitlines()) == 1


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Converts units. Handles: miles, litres", "Converts units. Handles: miles, litres"),
        ("Converts units.\n  Handles: miles", "Converts units. Handles: miles"),
        ("Use when:", "Use when:"),
        ("[file] [mode]", "[file] [mode]"),
        ("`tide` tells the tides", "`tide` tells the tides"),
        ("**Always** use it", "**Always** use it"),
        ('"High" or "low"', '"High" or "low"'),
    ],
)
def test_prose_without_its_quotes_is_read_with_a_warning(written, meant):
    document = parse_frontmatter(f"---\nname: a\ndescription: {written}\nlast: 1\n---\nBody\n", "file")
    assert document.fields == {"name": "a", "description": meant, "last": 1}
    assert [(warning.line, warning.fix) for warning in document.warnings] == [
        (3, f"Write description: {json.dumps(meant)}")
    ]
    assert (document.line("last"), document.body_line) == (4 + written.count("\n"), 6 + written.count("\n"))


@pytest.mark.parametrize("header", ["a: [open", 'a: "open', "- a list", "just text", "a: 1\na: 2"])
def test_frontmatter_that_is_really_broken_is_refused(header):
    assert refusal(parse_frontmatter, f"---\n{header}\n---\n").line in (2, 3)


def test_delimiters():
    spaced = parse_frontmatter("\n--- \na: x --- y\n---\t\n---\nBody", "file")
    assert (spaced.fields, spaced.body) == ({"a": "x --- y"}, "---\nBody")
    assert "blank lines" in spaced.warnings[0].message
    assert parse_frontmatter("# Title\n", "file", required=False).body == "# Title\n"
    assert "opening" in str(refusal(parse_frontmatter, "# Title\n"))
    assert "closing" in str(refusal(parse_frontmatter, "---\na: 1\n"))


def test_a_description_that_a_comment_cuts_short_is_reported():
    assert "comment" in parse_frontmatter("---\ndescription: Posts to #general\n---\n", "file").warnings[0].message
    assert not parse_frontmatter("---\ndescription: Posts in C# # a note\n---\n", "file").warnings


def test_messages():
    assert printable("é\x1b[2J\u202e\n\udcff") == r"é\x1b[2J\u202e\n\udcff"
    assert printable("a\r\n\tb\rc", multiline=True) == "a\r\n\tb\\rc"
    assert did_you_mean("MODLE", ["model", "name"]) == "Did you mean 'model'?"
    assert did_you_mean("nmae", ["name"]) == "Did you mean 'name'?"


def test_writing_is_all_or_nothing_and_keeps_the_mode(tmp_path):
    path = tmp_path / "new" / "key"
    write_atomic(path, "first", mode=0o600)
    write_atomic(path, b"second")

    def interrupted():
        with replacing(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("second", 0o600)
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(DocumentError, match="cannot write"):
        write_atomic(path / "below a file", "x")


def test_frontmatter_is_repaired_after_what_only_yaml_takes_for_a_line_break():
    assert parse_frontmatter('---\na: "\u2028\x85"\nb: *c\n---\n', "f").fields["b"] == "*c"


def test_a_yaml_number_that_no_float_can_hold_stays_text():
    assert parse_yaml("9" * 400 + ".0", "f").data == "9" * 400 + ".0"


def test_a_pasted_space_is_named_where_it_breaks_a_file_and_kept_in_prose():
    with pytest.raises(DocumentError, match=r"SKILL.md:2: .*no-break spaces \(U\+00A0\)"):
        parse_frontmatter("---\nname:\xa0tides\ndescription: d\n---\n", "SKILL.md")
    with pytest.raises(DocumentError, match=r"at line 2.*no-break spaces"):
        parse_toml('a = 1\nb =\xa0"c"\n', Path("a.toml"))
    assert parse_yaml("a: note:\xa0b\n", "a.yaml").data == {"a": "note:\xa0b"}
