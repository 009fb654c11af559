"""The one way to read files that people write: text, JSON, YAML, TOML and Markdown with frontmatter.

A BOM and CRLF make no difference, size and nesting are bounded, and every failure is a `DocumentError` that names
the file, the line and the cause.
"""

from .._errors import DocumentError
from .._text import did_you_mean, first_few, printable
from ._document import Document
from ._files import read_text, remedy_for, replacing, write_atomic
from ._frontmatter import Frontmatter, parse_frontmatter, read_frontmatter
from ._json import parse_json, read_json
from ._toml import parse_toml, read_toml
from ._yaml import parse_yaml, read_yaml

__all__ = [
    "Document",
    "DocumentError",
    "Frontmatter",
    "did_you_mean",
    "first_few",
    "parse_frontmatter",
    "parse_json",
    "parse_toml",
    "parse_yaml",
    "printable",
    "read_frontmatter",
    "read_json",
    "read_text",
    "read_toml",
    "read_yaml",
    "remedy_for",
    "replacing",
    "write_atomic",
]
