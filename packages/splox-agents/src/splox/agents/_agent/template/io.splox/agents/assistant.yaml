# yaml-language-server: $schema=../../plugins/splox/schemas/agent.schema.json
name: Assistant
description: Works with this machine's plugins, a shell and the files of the working folder.
model: splox:default
capabilities:
  - Gateway
  - Plugins
  - MachineTools
  - CommandHooks
  - Limits: {request_limit: 100}
  # Turn this on once you use a stronger model. The small local one would hand over every question.
  # A plugin's agents get work only if they are listed here too, as `splox agent list` names them.
  # - Delegates: [Executor]
instructions: |-
  You are a helpful assistant.
