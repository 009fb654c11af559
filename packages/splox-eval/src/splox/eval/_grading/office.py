"""The text of Word, Excel and PowerPoint files, which are zipped XML."""

import io
import posixpath
import re
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

SUFFIXES = (".docx", ".dotx", ".docm", ".xlsx", ".xltx", ".xlsm", ".pptx", ".potx", ".pptm")
MAX_XML_BYTES = 16 * 2**20
MAX_CHARACTERS = 200_000

_WORD_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
_EMBEDDED = re.compile(r"\w+/(media|charts|embeddings)/[^/]+")
_AROUND = {"tab": ("\t", ""), "br": ("\n", ""), "ins": ("[inserted: ", "]"), "del": ("[deleted: ", "]")}


class Damaged(Exception):
    pass


class TooLarge(Exception):
    pass


def office_text(data: bytes, *, whole: bool = False) -> str:
    """Unless `whole`, long text is cut."""
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            lines, room = [], MAX_XML_BYTES if whole else MAX_CHARACTERS
            for line in _Package(archive).lines():
                lines.append(line[:room])
                if (room := room - len(line) - 1) < 0:
                    if whole:
                        raise TooLarge
                    return "\n".join([*lines, "[the rest is left out]"])
            return "\n".join(lines)
    except (BadZipFile, zlib.error, EOFError, ParseError, LookupError, ValueError, RuntimeError) as error:
        raise Damaged(str(error)) from None


class _Builder(TreeBuilder):
    def doctype(self, *declaration: object) -> None:
        raise ValueError("it has a DTD")  # the format allows none, and its entities could fill the memory


class _Package:
    def __init__(self, archive: ZipFile) -> None:
        self._archive, self._room = archive, MAX_XML_BYTES

    def lines(self) -> Iterator[str]:
        (main,) = self._related("", "officeDocument").values()
        root = self._xml(main)
        if embedded := sorted(filter(_EMBEDDED.fullmatch, self._archive.namelist())):
            yield f"[embedded, and not shown: {', '.join(embedded)}]"
        if _name(root) == "workbook":
            yield from self._sheets(main, root)
        elif _name(root) == "presentation":
            yield from self._slides(main, root)
        else:
            yield _text(root)
            for kind in _WORD_PARTS:
                yield from self._beside(main, kind)

    def _sheets(self, main: str, root: Element) -> Iterator[str]:
        sheets = self._related(main, "worksheet")
        shared = [_text(one) for part in self._related(main, "sharedStrings").values() for one in self._xml(part)]
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            yield f"[sheet {sheet.get('name')}]"
            for row in self._xml(part).iterfind(".//{*}row") if (part := sheets.get(_reference(sheet))) else ():
                yield from filter(None, (_cell(cell, shared) for cell in row))

    def _slides(self, main: str, root: Element) -> Iterator[str]:
        slides = self._related(main, "slide")
        for number, slide in enumerate(root.iterfind("{*}sldIdLst/{*}sldId"), 1):
            part = slides[_reference(slide)]
            yield f"[slide {number}]\n{_text(self._xml(part))}"
            yield from self._beside(part, "notesSlide")

    def _beside(self, part: str, kind: str) -> Iterator[str]:
        texts = (_text(self._xml(one)).strip() for one in self._related(part, kind).values())
        return (f"[{kind}]\n{text}" for text in texts if text)

    def _related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of one kind that `part` refers to, by their ids."""
        folder, name = posixpath.split(part)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in self._archive.NameToInfo:
            return {}
        return {
            one.attrib["Id"]: posixpath.normpath(posixpath.join(folder, one.attrib["Target"])).lstrip("/")
            for one in self._xml(listing)
            if one.attrib["Type"].endswith(f"/{kind}")
        }

    def _xml(self, part: str) -> Element:
        if self._archive.getinfo(part).compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others inflate unbounded
            raise ValueError(f"{part} has a compression that the format does not allow")
        with self._archive.open(part) as file:
            data = file.read(self._room + 1)
        self._room -= len(data)
        if self._room < 0:
            raise TooLarge
        parser = XMLParser(target=_Builder())
        parser.feed(data)
        root: Element = parser.close()
        return root


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _reference(element: Element) -> str:
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def _text(element: Element) -> str:
    """A line for each paragraph and for each row of a table. A paragraph starts with its style."""
    match name := _name(element):
        case "t" | "delText":
            return element.text or ""
        case "instrText":
            return f"[field {(element.text or '').strip()}]"
        case "pPr":
            return "".join(f"[{value}] " for style in element.iterfind("{*}pStyle") for value in style.attrib.values())
        case "Fallback" | "rPh":  # these repeat the text beside them
            return ""
        case "tr":
            return " | ".join(_text(cell).strip() for cell in element if _name(cell) in ("tc", "sdt")) + "\n"
    before, after = _AROUND.get(name, ("", "\n" if name == "p" else ""))
    return before + "".join(map(_text, element)) + after


def _cell(cell: Element, shared: list[str]) -> str:
    value = cell.findtext("{*}v") or _text(cell)
    if value and cell.get("t") == "s":
        value = shared[int(value)]
    if (formula := cell.findtext("{*}f")) is not None:
        value = f"={formula or '(a formula filled from another cell)'} [{value or 'not calculated'}]"
    return value and f"{cell.get('r', '')}: {value}"
