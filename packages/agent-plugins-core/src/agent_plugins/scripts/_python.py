"""Find the imports of Python code, and the programs that it starts."""

import ast
import re
import sys
import warnings
from collections.abc import Iterable, Iterator

from ._shell import is_program_name, shell_uses
from ._uses import Use

_STARTS = r"""(?x) (subprocess|sp)\.(run|call) | (\w+\.)?(check_call|check_output|Popen|get(status)?output)
    | os\.(system|popen|exec[lv]p) | (asyncio\.)?create_subprocess_(exec|shell)"""
_IMPORT = r"\s*(?:from (\w[\w.]*) import |import (\w[\w.]*)\s*(?:$|as |[,#;]))"
_STOPS = r"(?m)^(raise\b|return [1-9]|[\w.]*(exit|die|fail|fatal|parser\.error)\()|\bpip\b"
_CATCHES = {"python": "ImportError|ModuleNotFoundError", "program": "FileNotFoundError|OSError"}
_ASKS_THE_MACHINE = r"\b(sys\.(platform|version_info)|os\.name|platform\.system|which)\b"

_Lists = dict[str, list[ast.expr]]


def python_uses(source: str) -> list[Use]:
    """Return the imports, by dotted name, and the programs. Code that does not parse is read line by line."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the script's escapes
            tree = ast.parse(source)
        uses = list(_Reader(tree).visit(tree, _lists(tree.body), frozenset()))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        lines = (re.match(_IMPORT, line) for line in source.split("\n"))
        uses = [Use("python", found[1] or found[2], row) for row, found in enumerate(lines, 1) if found]
    standard = {*sys.stdlib_module_names, "__main__", "tomllib"}
    return [use for use in uses if use.kind == "program" or use.name.partition(".")[0] not in standard]


class _Reader:
    def __init__(self, tree: ast.AST) -> None:
        self._starters: set[str] = set()  # other names of what starts a program, and the script's own wrappers
        callers: dict[str, list[str]] = {}  # by function, those that hand it their first argument
        for node in ast.walk(tree):
            match node:
                case ast.ImportFrom(module="subprocess", names=names):
                    starting = (each for each in names if re.fullmatch(_STARTS, f"subprocess.{each.name}"))
                    self._starters.update(each.asname or each.name for each in starting)
                case ast.FunctionDef(name=name, args=ast.arguments(args=[first, *_])):
                    for callee in _handed_to(first.arg, node):
                        callers.setdefault(callee, []).append(name)
        pending = [callee for callee in callers if self._starts(callee)]
        while pending:
            wrappers = callers.pop(pending.pop(), [])
            self._starters.update(wrappers)
            pending += wrappers

    def visit(self, node: ast.AST, lists: _Lists, spare: frozenset[str]) -> Iterator[Use]:
        """Yield the uses in `node`. Here the script can do without those whose kind is in `spare`."""
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Import(names=names):
                yield from (Use("python", alias.name, node.lineno, "python" in spare) for alias in names)
            case ast.ImportFrom(module=str(module), names=names, level=0):
                yield from (Use("python", f"{module}.{alias.name}", node.lineno, "python" in spare) for alias in names)
            case ast.FunctionDef(args=arguments, body=body) | ast.AsyncFunctionDef(args=arguments, body=body):
                lists = {**lists, **{each.arg: [] for each in arguments.args}, **_lists(body)}
            case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                children = list(node.orelse)
            case ast.If(test=test) if re.search(_ASKS_THE_MACHINE, ast.unparse(test)):
                spare = frozenset(_CATCHES)
            case ast.With(items=[ast.withitem(ast.Call(func) as call)]) if _dotted(func).endswith("suppress"):
                spare |= _caught(call)
            case ast.Try(handlers=handlers):
                survived = spare.union(*(_caught(handler.type) for handler in handlers if not _stops(handler)))
                for child in (*node.body, *handlers):
                    yield from self.visit(child, lists, survived)
                children = [*node.orelse, *node.finalbody]
            case ast.Call(func=func, args=[first, *_]) if self._starts(_dotted(func)):
                commands = lists.get(first.id, []) if isinstance(first, ast.Name) else [first]
                programs = (name for command in commands for name in _programs(command))
                yield from (Use("program", name, node.lineno, "program" in spare) for name in programs)
        for child in children:
            yield from self.visit(child, lists, spare)

    def _starts(self, function: str) -> bool:
        return function in self._starters or re.fullmatch(_STARTS, function) is not None


def _dotted(function: ast.expr) -> str:
    match function:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name):
            return f"{module}.{name}"
    return ""


def _lists(body: Iterable[ast.AST]) -> _Lists:
    """Return the lists that each name is given in one scope."""
    lists: _Lists = {}
    for node in (pending := list(body)):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                lists.setdefault(name, []).extend([value] if isinstance(value, ast.List | ast.BinOp) else [])
            case _ if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
                pending += ast.iter_child_nodes(node)
    return lists


def _handed_to(parameter: str, function: ast.FunctionDef) -> list[str]:
    """List what the function calls with this parameter first, unless it may put a program in front of it."""
    callees = []
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name(name), "insert") if name == parameter:
                return []
            case ast.Call(func=callee, args=[ast.Name(name), *_]) if name == parameter:
                callees.append(_dotted(callee))
    return callees


def _caught(errors: ast.expr | None) -> set[str]:
    """Return the kinds of use whose absence raises one of these errors."""
    text = ast.unparse(errors) if errors else "Exception"
    return {kind for kind, names in _CATCHES.items() if re.search(rf"\b({names}|(Base)?Exception)\b", text)}


def _stops(handler: ast.ExceptHandler) -> bool:
    """Many scripts catch a failed import only to say what to install."""
    return re.search(_STOPS, "\n".join(map(ast.unparse, handler.body))) is not None


def _programs(command: ast.expr) -> list[str]:
    match command:
        case ast.List(elts=[ast.Constant(value=str(name)), *_]) | ast.Tuple(elts=[ast.Constant(value=str(name)), *_]):
            return [name] if is_program_name(name) else []
        case ast.BinOp(left=ast.Constant() as start, op=ast.Add()):
            return _programs(ast.JoinedStr([start]))
        case (
            ast.BinOp(left=start, op=ast.Add()) | ast.Call(func=ast.Attribute(ast.Name("shlex"), "split"), args=[start])
        ):
            return _programs(start)
        case ast.Constant(value=str(line)):
            return [use.name for use in shell_uses(line)]
        case ast.JoinedStr(values=[ast.Constant(value=str(line)), *_]):
            return [use.name for use in shell_uses(f"{line}$rest")]
    return []
