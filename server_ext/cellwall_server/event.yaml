$id: urn:cellwall:event:v1
version: "1"
title: A change in a Cellwall sandbox
description: Says what changed and where. It never holds code, output or the contents of files.
personal-data: true
type: object
required: [event, sandbox, notebook, time]
additionalProperties: false
properties:
  event:
    enum:
      - started
      - state
      - cell_started
      - cell_finished
      - artifacts
      - changes
      - applied
      - discarded
      - reverted
      - checkpoint
      - checkpoint_renamed
      - checkpoint_deleted
      - notebook_renamed
      - restored
      - steps
      - undone
      - settings
      - request
      - answered
      - granted
      - revoked
      - lost
      - ended
  sandbox:
    type: [string, "null"]
    description: >-
      The sandbox's id. For a renamed or deleted checkpoint, that of the sandbox which saved it.
      Null for a renamed notebook.
  notebook:
    type: [string, "null"]
    description: The notebook's path below the server's root.
  time:
    type: number
    description: Seconds since 1970.
  state:
    type: string
  move:
    type: [string, "null"]
    description: What is under way, such as saving or waking.
  count:
    type: integer
    description: The cell's execution count, or a number of changes.
  status:
    type: string
  seconds:
    type: number
  answer:
    enum: ["yes", always, "no", met]
  idle_timeout:
    type: [number, "null"]
  checkpoint:
    type: object
    required: [id, name]
    properties:
      id:
        type: string
      name:
        type: string
  error:
    type: string
    description: One of Cellwall's error codes.
