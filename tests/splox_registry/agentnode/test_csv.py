"""The CSV starter, on files as people save them. A figure is right, or a note says what was guessed."""

import random
from pathlib import Path

import pytest

from splox.registry._starters.csv_analyzer import csv_analyzer as tools

CLEAN = "Ort,Menge\nKöln,1200\nZürich,950.5\nGenf,-12\n"


def analyze(content, **options):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return tools.analyze_csv("t.csv", **options)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.encode("cp1252"), "Windows-1252"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), None),
        (CLEAN.replace("\n", "\r").encode("utf-8-sig"), None),
        ("Lieferungen 2026,\n\n" + CLEAN, "above line 3 is taken as a title"),
        ("sep=;\n" + CLEAN.replace(",", ";"), None),
        ("Ort;Menge\nKöln;1.200\nZürich;950,5\nGenf;-12\n", None),
        ('Ort,Menge\nKöln,"1,200"\nZürich,950.50\nGenf,(12)\n', None),
        ("Ort|Menge\nKöln|1\u202f200\nZürich|950,5\nGenf|\u221212\n", None),
        (CLEAN + "Total,2138.5\n", "Line 5 is a total, and is left out"),
        (CLEAN + "Total (all towns),2138.6\n", "Line 5 is a total"),
        (CLEAN.replace("Köln", "Insgesamt,2138.5\nKöln"), "Line 2 is a total"),
        (
            CLEAN.replace("Zürich", "DE Total,1200\nZürich") + "CH Total,938.5\nGrand Total,2138.5\n",
            "3 totals are left",
        ),
        (CLEAN + "\nQuelle: Hafenamt\n", "from line 6 on is taken as a footnote"),
        (CLEAN.replace("Genf", "Ort,Menge\nGenf"), "repeated, first in line 4"),
    ],
)
def test_a_file_as_people_save_it_is_read_like_a_clean_one(content, note):
    clean, found = analyze(CLEAN), analyze(content)
    assert clean["columns"][1] == {
        "name": "Menge",
        "type": "number",
        "empty": 0,
        "min": -12,
        "max": 1200,
        "sum": 2138.5,
        "mean": pytest.approx(712.8333333),
    }
    assert (found["rows"], found["columns"], clean["notes"]) == (3, clean["columns"], [])
    assert [note in each for each in found["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(
    ("content", "options", "total", "note"),
    [
        ("Ort;Menge\nA;1.200\nB;950\nC;12.500\n", {}, 14650, "Menge is ambiguous: line 2 has '1.200'"),
        ("Ort;Menge\nA;1.200\nB;950\nC;12.500\n", {"decimal": "."}, 963.7, None),
        ("Ort,Menge\nA,1.200\nB,950\nC,12.500\n", {}, 963.7, 'pass decimal=","'),
        ("Preis;Menge\n0.5;1.200\n", {}, 1.2, None),
        ("Köln,12\nGenf,30\n", {}, 42, "Line 1 is taken as data"),
        ("Land,2025\nA,12\nB,30\n", {}, 42, "Line 1 is taken as the header"),
        ("Ort,1\nGenf,30\n", {"header": True}, 30, None),
        ("a,b\nx,$0.10\ny,N/A\nz,$0.20\n", {}, 0.3, "line 3 has 'N/A', which counts as empty"),
        ("a,b\nx,1\nTotal,7\n", {}, 8, "Line 3 looks like a total, and is counted"),
        ("a,b\nBar,20\nTotal Wine,20\nCafé,5\n", {}, 45, None),
        ("a,b\nx,$1\ny,€2\n", {}, None, "it mixes $ and €"),
        ("a;b\nx;1,5\ny;2.5\n", {}, None, "no one decimal mark"),
        ("a,b\nx,1\ny,2 kg\nz,3\n", {}, None, "line 3 has '2 kg'"),
        ("town,zip\nBoston,02134\nNew York,10001\n", {}, None, None),
    ],
)
def test_no_figure_is_guessed_without_a_word(content, options, total, note):
    found = analyze(content, **options)
    assert found["columns"][1].get("sum") == total
    assert [note in each and each in found["text"] for each in found["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\n1,2,3\n", "line 4: it has 3 fields"),
        ("Menge\n1,5\n2,5\n", "line 2: it has 2 fields"),
        ('a,b\n"1,2\n', "line 2.*Check its quotes"),
        ("\n\n", "is empty"),
        (b"PK\x03\x04\x00\x00\x00\x81\x8d", "is not text"),
    ],
)
def test_what_cannot_be_read_is_named(content, message):
    with pytest.raises(ValueError, match=message):
        analyze(content)


def test_any_table_in_any_style_has_its_sum_or_a_note():
    chance = random.Random(7)
    for _ in range(150):
        cents = [chance.randrange(-(10 ** chance.randint(2, 9)), 10**7) for _ in range(chance.randint(1, 5))]
        group, mark = chance.choice([("", "."), (",", "."), (".", ","), (" ", ","), ("'", ".")])
        places, delimiter = chance.choice([0, 2]), chance.choice(",;\t|")
        cells = [f"{each / 10**places:,.{places}f}".translate({44: group, 46: mark}) for each in cents]
        lines = [f"Straße{delimiter}n", *(f'é{at}{delimiter}"{cell}"' for at, cell in enumerate(cells))]
        found = analyze("\r\n".join(lines).encode(chance.choice(["utf-8", "utf-16", "cp1252"])))
        assert found["columns"][0]["name"] == "Straße"
        assert found["columns"][1]["sum"] == sum(cents) / 10**places or "is ambiguous" in found["text"]


def test_a_filter_does_not_order_numbers_or_dates_by_their_letters():
    Path("t.csv").write_text("iso,day,n\n2024-01-02,02/01/2024,9\n2025-12-01,01/12/2025,about 20\n")
    assert [tools.filter_csv("t.csv", "iso", since, ">")["matched_rows"] for since in ("2025-01-01", "2025")] == [1, 1]
    for column, value in [("day", "01/01/2025"), ("day", "2025-01-01"), ("iso", "1.1.2025"), ("n", "10")]:
        with pytest.raises(ValueError, match="cannot be compared"):
            tools.filter_csv("t.csv", column, value, ">")


def test_the_operations_give_the_keys_of_agentnodes_pack():
    Path("t.csv").write_text("name,age\nAda,30\nBo,\nAda,41\nCy,19\n")
    described = tools.run("t.csv")
    assert (described["operation"], described["rows"], described["columns"]) == ("describe", 4, 2)
    assert {key: value for key, value in described["statistics"]["age"].items() if value is not None} == {
        "count": 3,
        "sum": 90,
        "mean": 30,
        "std": 11,
        "min": 19,
        "25%": 24.5,
        "50%": 30,
        "75%": 35.5,
        "max": 41,
    }
    assert [described["statistics"]["name"][key] for key in ("count", "unique", "top", "freq")] == [4, 3, "Ada", 2]
    head = tools.run("t.csv", "head", n=2)
    assert (head["total_rows"], head["rows"]) == (4, [{"name": "Ada", "age": 30}, {"name": "Bo", "age": None}])
    info = tools.run("t.csv", "columns")["column_info"]
    assert [(each["dtype"], each["null_count"], each["unique_count"]) for each in info] == [
        ("object", 0, 3),
        ("float64", 1, 3),
    ]
    for column, operator, value, count in [("age", ">", 20, 2), ("age", "!=", "30", 3), ("name", "==", "Ada", 2)]:
        assert tools.run("t.csv", "filter", column=column, operator=operator, value=value)["matched_rows"] == count
    with pytest.raises(ValueError, match="It has: name, age"):
        tools.filter_csv("t.csv", "Age", 1)
