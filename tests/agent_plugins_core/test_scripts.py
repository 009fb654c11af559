import random

import pytest

import agent_plugins as ap
from agent_plugins.scripts import find_scripts, read_scripts, requirement_name
from tests.agent_plugins_core.samples import skill_text, write, write_plugin

SKILL = "skills/docx"
INLINE = '# /// script\n# dependencies = [\n#   "Pillow>=10",\n# ]\n# ///\n'


def report(folder, files, root=None):
    files = {f"{SKILL}/{name}": text for name, text in files.items()} | (root or {})
    return read_scripts(ap.load(write_plugin(folder, skills=["docx"], files=files)))


def names(needs, kind=None):
    return sorted(need.name + "?" * need.optional for need in needs if kind in (None, need.kind))


def test_scripts_are_known_by_suffix_or_first_line(tmp_path):
    files = {
        f"{SKILL}/SKILL.md": skill_text("docx", "Run ${CLAUDE_PLUGIN_ROOT}/bin/shared.sh or ../../bin/gone.sh."),
        f"{SKILL}/A.PY": "",
        f"{SKILL}/b": "#!/usr/bin/env -S NAME=1 node --no-warnings\r\n",
        f"{SKILL}/c": "\ufeff#!/usr/bin/ruby\n",
        f"{SKILL}/d": b"\x7fELF\xff",
        f"{SKILL}/notes.txt": "import this",
        f"{SKILL}/example.go": "",
        f"{SKILL}/scripts/e.go": "",
        "bin/shared.sh": "",
        "bin/unnamed.sh": "",
    }
    assert find_scripts(ap.load(write_plugin(tmp_path, files=files))) == (
        ("bin/shared.sh", "shell", ""),
        (f"{SKILL}/A.PY", "python", ""),
        (f"{SKILL}/b", "node", "node"),
        (f"{SKILL}/c", "other", "ruby"),
        (f"{SKILL}/d", "other", ""),
        (f"{SKILL}/scripts/e.go", "other", ""),
    )


PYTHON = """\
import json, PIL.Image, docx
from typing import TYPE_CHECKING
from office.helpers import pack
from scripts.office import helpers
from . import sibling
from google.cloud import storage
if TYPE_CHECKING:
    import stubs
try:
    import ujson
except ImportError:
    ujson = None
try:
    import yaml
except ImportError:
    raise SystemExit("install it")
text = "import quoted"
def convert(name):
    import subprocess
    command = ["soffice", name]
    subprocess.run(command)
    subprocess.run(f"pdftoppm {name} | tee", shell=True)
    subprocess.run(["python3", "-V"])
"""


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_python_imports_and_programs_that_are_missing(tmp_path, encode):
    found = report(tmp_path, {"scripts/main.py": encode(PYTHON), "scripts/office/helpers.py": ""})
    assert [(need.name, need.line, need.suggestion, need.optional) for need in found.missing(path="")] == [
        ("PIL", 1, "pillow", False),
        ("docx", 1, "python-docx", False),
        ("google.cloud.storage", 6, "google-cloud-storage", False),
        ("yaml", 14, "pyyaml", False),
        ("soffice", 21, "", False),
        ("pdftoppm", 22, "", False),
        ("ujson", 10, "ujson", True),
    ]
    given = ["Pillow[avif]>=10", "python_docx", "google-cloud-storage", "yaml", "ujson; os_name == 'nt'"]
    assert names(found.missing(python=given), "python") == []


@pytest.mark.parametrize(
    ("suffix", "source", "expected"),
    [
        ("py", 'subprocess.run(["soffice"] + rest); os.system("qpdf " + name)', "qpdf soffice"),
        ("py", 'from subprocess import run as go\ncmd: list = ["gh"]\ngo(cmd); go(shlex.split("jq ."))', "gh jq"),
        ("py", 'def text(c): return start(c)\ndef start(c): subprocess.run(c)\ntext(["gh", "pr"])', "gh"),
        ("py", 'def git(c):\n c = ["git"] + c\n subprocess.run(c)\ngit(["status"])', "git"),
        ("py", 'def start(c): subprocess.run(c)\ndef gh(): c = ["pr"]; start(["gh", *c])', "gh"),
        ("py", 'try: subprocess.run(["qpdf"]); import a\nexcept FileNotFoundError: pass', "a qpdf?"),
        ("py", 'try: import a\nexcept ImportError: _die("no")\nwith suppress(ImportError): import b', "a b?"),
        ("py", 'if sys.platform == "win32": import a\nif shutil.which("gs"): subprocess.run(["gs"])', "a? gs?"),
        ("js", 'text.replace(/[`"]/g, ""); require("a"); x = b / 2; require("c") / 2', "a c node"),
        ("js", 'try { a = require("a") } catch {}\ntry { require("b") } catch { process.exit(1) }', "a? b node"),
        ("js", 'require("child_process").execSync("gh pr"); execAsync(`where ${x}`); db.exec("a")', "gh node where?"),
        ("sh", "x=$(A=1 python3 - \"$1\" <<'END'\nimport a\nEND\n)\ncat <<END\nimport no\nEND", "a cat"),
        ("sh", "echo | python3 -c 'import sys, a'; echo python3 -c 'import no'\nnode -e \"require('b')\"", "a b node"),
        ("sh", 'if [ -n "$MAC" ]; then brew install jq; else sudo apt-get install jq; fi', "apt-get? brew?"),
    ],
)
def test_the_ways_in_which_real_scripts_need_things(tmp_path, suffix, source, expected):
    assert names(report(tmp_path, {f"run.{suffix}": source}).missing(path="")) == expected.split()


def test_a_suggestion_names_the_distribution_that_holds_the_module(tmp_path):
    source = "import google.analytics.data_v1beta, azure.search.documents, umap\nfrom google.cloud import pubsub_v1"
    found = report(tmp_path, {"run.py": source})
    suggestions = [need.suggestion for need in found.missing()]
    assert suggestions == ["google-analytics-data", "azure-search-documents", "umap-learn", "google-cloud-pubsub"]
    assert found.missing(python=suggestions) == []


def test_code_in_another_encoding_or_syntax_still_has_its_imports_read(tmp_path):
    found = report(tmp_path, {"old.py": b"# caf\xe9\nimport lxml\nfrom bs4 import Soup\nprint 'x'\n"})
    assert names(found.missing()) == ["bs4", "lxml"]


def test_examples_and_templates_need_nothing_for_certain(tmp_path):
    body = "```python\nimport reportlab\n```\n\n```js\nconst {Document} = require('docx')\n```\n"
    found = report(tmp_path, {"SKILL.md": skill_text("docx", body), "templates/app.py": "import flask"})
    assert [(need.name, need.line, need.optional) for need in found.missing()] == [
        ("flask", 1, True),
        ("reportlab", 6, True),
        ("docx", 10, True),
    ]


def test_the_nearest_declaration_serves_a_script_and_the_modules_that_it_imports(tmp_path):
    files = {
        "requirements.txt": "# tools\n--index-url x\n-r more/base.txt\nopenpyxl==3.1 \\\n  --hash=sha256:0 # pinned\n",
        "more/base.txt": "defusedxml\n-r ../requirements.txt\n",
        "sheet.py": "import openpyxl, defusedxml, lxml",
        "alone.py": INLINE + "import helper, openpyxl",
        "helper.py": "import deeper",
        "deeper.py": "import PIL",
    }
    found = report(tmp_path, files, {"pyproject.toml": '[project]\ndependencies = ["lxml"]'})
    assert [(each.scope, each.requirements) for each in found.declarations] == [
        ("", ("lxml",)),
        (SKILL, ("defusedxml", "openpyxl==3.1")),
        (f"{SKILL}/alone.py", ("Pillow>=10",)),
    ]
    assert [(need.path, need.name) for need in found.missing()] == [
        (f"{SKILL}/alone.py", "openpyxl"),
        (f"{SKILL}/sheet.py", "lxml"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("x.py", "\n# /// script \n# ///\n", 2, "ends in a space"),
        ("x.py", "# /// script\n# dependencies = []\n", 1, "has no end"),
        ("x.py", "\n# /// script\n# dependencies = ]\n# ///\n", None, "line 3"),
        ("pyproject.toml", "[project]\ndependencies = 'lxml'", None, "not a list"),
        ("package.json", "{", 1, "JSON"),
        ("requirements.txt", "-r ../../../outside.txt", None, "outside the root"),
    ],
)
def test_a_bad_declaration_is_a_finding(tmp_path, name, text, line, cause):
    write(tmp_path, {"outside.txt": "lxml"})
    found = report(tmp_path / "plugin", {name: text})
    assert [(finding.line, cause in finding.message) for finding in found.findings] == [(line, True)]
    assert found.declarations == ()


def test_node_imports(tmp_path):
    source = """\
import fs from "fs/promises"; import {x} from 'node:test'; import "./own.js";
import type {T} from "only-types";
import {
  a } from "@scope/kit/deep";
// require("commented")
const text = `require("quoted")`, pdf = require('pdf-lib'), late = await import("exceljs"), own = require("brought");
const {execSync} = require("child_process"); execSync(`qpdf ${file}`); /x/.exec("text");
"""
    files = {"a.mjs": source, "package.json": {"dependencies": {"pdf-lib": "^1"}}, "node_modules/brought/index.js": ""}
    found = report(tmp_path, files)
    assert names(found.missing(path="")) == ["@scope/kit", "exceljs", "node", "qpdf"]
    assert names(found.missing(node=["@scope/kit@2", "exceljs"]), "node") == []


SHELL = """\
#!/bin/bash
set -e  # comment; nothing
usage() { echo "usage; none" >&2; exit 1; }
LIST=(one two) NAME="$(basename "$1")" N=$((COUNT + 1))
case "$1" in
  start|go) LANG=C jq . <input >output 2>&1 ;;
  *) usage ;;
esac
cat <<'END' | pandoc
words in a document
END
if command -v bat >/dev/null; then bat x; fi
if ! command -v ffmpeg; then exit 1; fi
for each in a b; do ffmpeg -i "${each:-x y}" \\
  more; done
[[ -f a && b == c ]] && ./local.sh `date` 'quoted; text' && "$TOOL" run
diff <(sort a) b
"""


def test_shell_programs(tmp_path):
    found = report(tmp_path, {"run.sh": SHELL})
    expected = ["basename", "bash", "bat?", "cat", "date", "diff", "ffmpeg", "jq", "pandoc", "sort"]
    assert names(found.missing(path="")) == expected
    assert next(need.line for need in found.needs if need.name == "ffmpeg") == 14
    assert "cat" not in names(found.missing())


def test_any_text_is_read_without_an_error(tmp_path):
    pieces = [
        *"\"'`\\(){}<>;&|#$\n\0 ",
        "$(",
        "<<E",
        "case ",
        "esac",
        "\npython -c ",
        "=/[",
        "import ",
        "require(",
        "x",
        "# /// script\n",
    ]
    chance = random.Random(1)
    texts = ["".join(chance.choices(pieces, k=30)) for _ in range(100)] + ["$(" * 5000, "(" * 5000]
    files = {f"{number}.{suffix}": text for number, text in enumerate(texts) for suffix in ("py", "sh", "js")}
    assert len(report(tmp_path, files).scripts) == len(files)


@pytest.mark.parametrize(
    ("requirement", "name"),
    [("A.b[x]>=1", "a.b"), ("a @ https://x/a.whl", "a"), ("@s/a@^1", "@s/a"), ("git+https://x", ""), ("./a", "")],
)
def test_requirement_name(requirement, name):
    assert requirement_name(requirement) == name


def test_validate_names_what_neither_the_skill_nor_its_project_declares(tmp_path):
    project = '[project]\nname = "x"\ndependencies = ["lxml"]\n[tool.agent-plugins]\nroot = "plugin"'
    write(tmp_path, {"pyproject.toml": project, "src/tides/__init__.py": ""})
    report(tmp_path / "plugin", {"a.py": "import tides, lxml\nimport PIL", "b.sh": "no-such-program"})
    assert [(each.path.name, each.line, each.message, each.fix[:32]) for each in ap.validate(tmp_path / "plugin")] == [
        ("a.py", 2, "it imports PIL, which nothing declares", "Add its package (usually pillow)"),
        ("b.sh", 1, "it runs no-such-program, which is not installed here", "Name it in the skill's 'compatib"),
    ]
