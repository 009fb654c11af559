"""What graders see of PDF and Office files. The samples were made with python-docx, openpyxl and python-pptx."""

import asyncio
import io
import json
import shutil
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from splox.agents._system import media
from splox.eval._grading import office
from splox.eval._grading.graders import Regex
from splox.eval._grading.judge import NotGraded
from splox.eval._grading.skill_graders import Statement
from splox.eval._results.transcript import Run
from tests.splox_agents.system.test_media import write_pdf
from tests.splox_eval.suites import SAMPLES, write

OFFICE = SAMPLES / "office"


def judged(folder, *replies):
    """The grade of a statement about the folder's files, with the judge's instructions and what it saw of them."""
    asked = []

    async def ask(instructions, message, image=None, *, schema=None):
        asked.append((instructions, json.loads(message)["files"]))
        return json.dumps({"why": "the colour", "pass": True} | replies[min(len(asked), len(replies)) - 1])

    files = sorted(path.name for path in folder.iterdir())
    run = Run(prompt="Make it.", output="Done.", tool_calls=[], workspace=folder, files=files, trace=[], mock_calls=[])
    return asyncio.run(Statement(name="s", criteria="It is right.").grade(run, ask)), *asked[0]


def test_a_judge_reads_documents(tmp_path):
    folder = shutil.copytree(OFFICE, tmp_path / "made")
    write_pdf(write(folder, {"cut.docx": b"PK", "cut.pdf": b"%PDF"}) / "report.pdf", "Total 8")
    grade, _, shown = judged(folder, {"unseen": False})
    assert grade.score == 1
    for text in (
        "[Heading1] Café report\nSales rose.\nRegion | Total\nNorth | 8\n",
        "[footer]\n[Footer] Draft",
        "[sheet Sales]\nA1: North\nB1: 8\nB2: =SUM(B1:B1) [not calculated]\n[sheet Notes]\nA1: Checked",
        "[slide 1]\nMoved first\n\n[slide 2]\nPlan\n\n[notesSlide]\nSpeak slowly",
        "[page 1 of 1]\nTotal 8",
        "cut.docx cannot be read as an Office file",
        "cut.pdf cannot be read as a PDF",
    ):
        assert text in shown


def test_a_regex_reads_all_the_text_of_documents(tmp_path, monkeypatch):
    folder = shutil.copytree(OFFICE, tmp_path / "made")
    write_pdf(folder / "report.pdf", "Total (net) 8")
    for reader in (media, office):
        monkeypatch.setattr(reader, "MAX_CHARACTERS", 3)
    run = Run(prompt="", output="", tool_calls=[], workspace=folder, files=[], trace=[], mock_calls=[])
    for path, pattern, is_found in [
        ("report.docx", "Sales rose", True),
        ("report.docx", "word/document", False),
        ("report.pdf", r"Total \(net\) 8", True),
        ("report.pdf", "endobj", False),
    ]:
        grader = Regex(name="r", type="regex", pattern=pattern, target={"source": "file", "path": path})
        assert asyncio.run(grader.grade(run, None)).score == is_found


@pytest.mark.parametrize("files", [{"a.bin": b"\0"}, {"a.gif": b"GIF89a", "b.gif": b"GIF89a"}, {"a.md": "." * 50_000}])
def test_a_statement_about_what_the_judge_cannot_see_has_no_score(tmp_path, files):
    folder = write(tmp_path / "made", files)
    with pytest.raises(NotGraded, match=r"cannot see of a file \(the colour\)"):
        judged(folder, {"unseen": True})
    assert judged(folder, {"unseen": True}, {"unseen": False})[0].judgement.votes == [True, True]


def test_a_judge_that_sees_everything_cannot_abstain(tmp_path):
    grade, instructions, _ = judged(write(tmp_path / "made", {"a.md": "All."}), {"unseen": True, "pass": False})
    assert (grade.score, "unseen" in instructions) == (0, False)


@pytest.mark.parametrize(
    ("xml", "fault"),
    [
        pytest.param(" " * office.MAX_XML_BYTES + "<a/>", office.TooLarge, id="large"),
        pytest.param('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', office.Damaged, id="entities"),
        pytest.param("<a>" * 5000 + "</a>" * 5000, office.Damaged, id="deep"),
    ],
)
def test_an_office_file_is_read_within_limits(xml, fault):
    with ZipFile(OFFICE / "report.docx") as sound, ZipFile(data := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", sound.read("_rels/.rels"))
        archive.writestr("word/document.xml", xml)
    with pytest.raises(fault):
        office.office_text(data.getvalue())
