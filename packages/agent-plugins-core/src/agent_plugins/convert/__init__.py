"""Turn other clients' plugins, marketplaces and bare skills into Agent Plugins 1.0.0 folders."""

from .._format.faults import schema_url
from ._convert import convert
from ._draft.variables import parse_variables
from ._files.archive import unpack
from ._files.names import skill_name, slug
from ._files.tree import copy_files
from ._parts.leftovers import PERSONAL_FILE
from ._report import ConvertedPlugin, Failure, Note, RemotePlugin, Report

__all__ = [
    "PERSONAL_FILE",
    "ConvertedPlugin",
    "Failure",
    "Note",
    "RemotePlugin",
    "Report",
    "convert",
    "copy_files",
    "parse_variables",
    "schema_url",
    "skill_name",
    "slug",
    "unpack",
]
