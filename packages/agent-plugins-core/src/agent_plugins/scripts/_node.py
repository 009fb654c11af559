"""Find the packages that JavaScript or TypeScript imports, and the programs that it starts."""

import re

from ._shell import shell_uses
from ._uses import Use

_BUILTINS = """assert async_hooks buffer bun child_process cluster console constants crypto dgram diagnostics_channel
    dns domain events fs http http2 https inspector module net os path perf_hooks process punycode querystring readline
    repl stream string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib"""
# Comments, strings and regular expressions are matched too, so that what they quote is passed over.
_TOKEN = r"""(?x)
      //[^\n]* | /\*(?s:.*?)(?:\*/|\Z)
    | \b(?:import|export)\s+type\s[^;"']{0,2000}["'][^"'\n]*["']
    | (?<![\w.$])(?:(?:require|import)\s*\(|from|import)\s*["'](?P<module>[^"'\n]+)["']
    | (?:(?:(?<![\w.$])|(?<=child_process\.)|(?<=\bcp\.))exec|\b(?:execFile|spawn|exec(?=Sync|Async)))(?:Sync|Async)?
      \(\s*(?=["'`](?P<command>[^"'`\n]+))
    | (?<=[=(,:])[ ]?/(?![/*])(?:\\.|\[(?:\\.|[^\]\\\n]){0,100}\]|[^/\\\n\[]){1,200}/
    | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'? | `(?:\\(?s:.)|[^`\\])*`? | \\.
"""
_TRIED = r"\btry\s*\{\s*[^;\n]*\Z"
_STOPS = r"(?s)\A(?:(?!\bcatch\b).)*catch[^}]*\b(throw|exit|install)\b"


def node_uses(source: str) -> list[Use]:
    """Return the packages, without Node's own modules, paths and URLs, and the programs."""
    uses, line, previous = [], 1, 0
    starts_programs = "child_process" in source
    for token in re.finditer(_TOKEN, source):
        line, previous = line + source.count("\n", previous, token.start()), token.start()
        package = re.fullmatch(r"((?:@[\w.-]+/)?\w[\w.-]*)(/.*)?", token["module"] or "")
        if package and package[1] not in _BUILTINS.split():
            is_tried = re.search(_TRIED, source[max(token.start() - 200, 0) : token.start()])
            is_fatal = re.search(_STOPS, source[token.end() : token.end() + 300])
            uses.append(Use("node", package[1], line, bool(is_tried and not is_fatal)))
        elif token["command"] and starts_programs:
            uses += [use._replace(line=line) for use in shell_uses(token["command"])]
    return uses
