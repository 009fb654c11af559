"""Measure what a plugin is worth. The command is `splox plugin eval`; these are the types that a Python grader sees.

Another wheel can offer a `type` of grader or environment, as an entry point to a `factory(options, case_dir)`:

- In `splox.eval.graders`, it returns a function like a Python grader's. Set `factory.needs_environment = True`
  if that reads `run.outcome`.
- In `splox.eval.environments`, it returns an object whose `episode(seed)` is an async context manager. The episode has
  `briefing` (text that follows the prompt), async `list_tools()` and `call_tool(name, arguments)` in MCP's shapes, and
  `outcome` (a JSON object, read at the end).

A factory is called before the first run, and raises `ValueError` for a bad option. In an untrusted suite it is called
confined, and again for each run, so options and answers must be JSON.
"""

from ._results.transcript import Run, ToolCall

__all__ = ["Run", "ToolCall"]
