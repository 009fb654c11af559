"""For programs that run agents: pass the requests of a script in an agent's shell to the gate outside."""

from ._base.relay import answering_scripts, is_answering_script, relay, shell_grant, tell_turn

__all__ = ["answering_scripts", "is_answering_script", "relay", "shell_grant", "tell_turn"]
