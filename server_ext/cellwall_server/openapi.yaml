openapi: 3.1.0
info:
  title: Cellwall
  version: "1"
  description: |
    Sandboxed Python kernels, their checkpoints and their artifacts. Answers may gain fields.

    - `notebook` is always a path below the server's root. A sandbox's id is its kernel id.
    - Cells, checkpoints and sleep wait in the kernel's queue. A client that hangs up leaves it, or stops its cell or command.
    - A second request with the same `Idempotency-Key` header is refused with 409, so a retry cannot run a cell twice.
    - A page that a person uses should send `X-Cellwall-By: person`. Otherwise its restore is reported as an agent's.
    - An upload is held in memory, within the server's `max_body_size`. Downloads stream as attachments with `nosniff`, and
      anything but passive data is typed `application/octet-stream`.

    ## Starting a sandbox

    A sandbox that is started here is a kernel of the server: Jupyter lists it, restarts it, culls it and shuts it down.
    With `notebook` it also gets a session and sees that notebook's folder. Without one, `share` and `outputs` default to
    `none`; set otherwise, they refer to the server's root. As in a notebook, there is no `cell_timeout` or `max_lifetime`
    unless you or the policy set one.

    `profile` overrides the kernelspec's settings, within the policy's ceilings. Unless the
    policy's `remote_settings` lists them, it cannot set `python`, `tools`, `mounts`, `project`, `wheelhouse`, `packages`,
    `network`, `network_limit`, `secrets`, `pool`, `reuse`, `image`, `dockerfile`, `accel`, `cluster` or `queue_timeout`. For those, write a kernelspec with
    `cellwall install`, and give its name as `kernel_name`. Nor can it set `share` to `project`, or `writable`, if the project
    lies outside the server's root. A kernel that is not sandboxed is refused.

    With `"program": true` it is started as the SDK's are, with their defaults, and Jupyter does not manage it. The
    rules for remote callers then apply. `cellwall serve` starts no other kind.

    ## Requests and grants

    A sandbox that is started here leaves requests only if its `profile` sets `ask`. They are listed in the reply's
    `cellwall.requests`, and in full under `requests`. Show people the field `shown`, which is escaped, and never the raw
    `subject`, which a cell chose.

    A path that is granted by name must lie below the server's root. So must a path that a request asks for, unless Jupyter itself
    started the kernel, as it does for a notebook in JupyterLab. Only such a kernel can be granted a loopback or
    private address here. A fork begins with its parent's grants, if this server runs the parent.

    A `write` grant's subject may be `all:` and a folder, which covers code and configuration too.

    ## Pending changes

    What cells do to files is pending until it is applied. A sandbox's description has their number in
    `changes`, and `has_own_changes` says whether they end with it or belong to its project. These routes do not wake it.

    - Paths start at the project, and a folder's stands for all that is in it. Without `paths`, a call is for every change that
      is pending at that moment. An empty list is refused.
    - Code and configuration need `"all": true`. A file's own path applies it whatever it is, and settles its
      conflict in the cell's favour. `waiting`, in the answer, says why each of the others was not applied.
    - Cells chose the paths and the text of a diff. Show them only as text.
    - Nothing outside the server's root is compared, applied or discarded. Such a change is listed with a null `destination`. To
      name it is refused, as is a rename that crosses the root, and `revert` in a project that reaches above it.
    - For a sandbox with `program`, the policy decides too.

    ## Errors

    The body is `{"error": {"code", "message", "state_lost"}}`. A file's error adds `reason` and `errno`, and a command's timeout `result`.

    | Status | Codes |
    |---|---|
    | 400 | `invalid_argument`, which includes a value above a ceiling |
    | 403 | `forbidden`, from the server's authorizer; `not_allowed`, for what may not be granted, saved or applied |
    | 404 | `not_found`, `sandbox_not_found`, `checkpoint_not_found`, `step_not_found`, `file_not_found`, `process_not_found` |
    | 405 | `method_not_allowed` |
    | 409 | `conflict`, such as a name in use; and Cellwall's other codes, such as `sandbox_died` or `checkpoint_corrupt` |
    | 429 | `too_many_sandboxes`, with `Retry-After` |
    | 500, 503, 507 | `checkpoint_failed`, `host_fault` or `server_error`; `backend_unavailable`; `quota_exceeded` |

    ## Who may call

    Every route needs the server's authentication, and a cookie needs the XSRF token too. The server's authorizer is then asked
    twice, with the same action: about the resource `cellwall`, and about one of Jupyter's own. So rules that were written
    without Cellwall in mind cover these routes too.

    | Routes | Action | Jupyter's resource |
    |---|---|---|
    | GET of artifacts | `read` | `contents` |
    | GET of changes or transcripts | `read` | `kernels` and `contents` |
    | Other GETs | `read` | `kernels`; none for `openapi.yaml` and `libraries` |
    | `execute`, `restore`, `undo`, `redo`, running, feeding, awaiting or killing a command, the WebSockets, answering, granting, withdrawing, installing, writing or deleting a sandbox's file | `execute` | `kernels` |
    | Saving or deleting an artifact; applying, discarding or reverting changes | `write` | `contents` |
    | The rest | `write` | `kernels` |

    Starting or forking a notebook's kernel also needs `write` on `sessions`, and `read` and `write` on `contents`. A profile
    with `share`, `outputs` or `writable` needs those two on `contents`, as does a `write` grant. A `read` grant needs `read`.
    Applying, discarding and reverting need all that a `write` grant does.

    The routes reach all sandboxes, checkpoints and artifacts of the system user, not only those below the server's root.
    Give a server a `CELLWALL_HOME` of its own to narrow that. Notebooks must be files on the server's disk.
servers:
  - url: "{base_url}cellwall/v1"
    variables:
      base_url: { default: /, description: The Jupyter server's base URL. }
security:
  - token: []
paths:
  /openapi.yaml:
    get:
      summary: This description.
      responses:
        "200": { description: YAML., content: { application/yaml: {} } }
        default: &error { $ref: "#/components/responses/Error" }
  /libraries/{library}:
    parameters: [{ name: library, in: path, required: true, schema: { type: string }, example: plotly-6.0.0 }]
    get:
      summary: The script that draws a kind of chart. If this version was never sealed here, the newest that was.
      responses:
        "200": { description: JavaScript., content: { application/octet-stream: {} } }
        default: *error
  /sandboxes:
    get:
      summary: List every sandbox of the server's user, whichever program started it.
      responses:
        "200":
          description: The sandboxes.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Sandbox" } } }
        default: *error
    post:
      summary: Start a sandbox, as a kernel of this server or as a program's.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/NewSandbox" } } } }
      responses: { "201": &sandbox { $ref: "#/components/responses/Sandbox" }, default: *error }
  /sandboxes/{sandbox}:
    parameters: [&id { $ref: "#/components/parameters/sandbox" }]
    get:
      summary: Describe a sandbox, without waking it.
      responses: { "200": *sandbox, default: *error }
    patch:
      summary: Change the idle timeout or the lifetime, until the kernel restarts.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/SandboxChange" } } } }
      responses: { "200": *sandbox, default: *error }
    delete:
      summary: Stop a sandbox.
      responses: { "204": &done { description: Done. }, default: *error }
  /sandboxes/{sandbox}/execute:
    parameters: [*id]
    post:
      summary: Run a cell. Hanging up interrupts it.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Code" } } } }
      responses:
        "200":
          description: One JSON object a line, as outputs appear. The schema is that of a line.
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Line" } } }
        default: *error
  /sandboxes/{sandbox}/interrupt:
    parameters: [*id]
    post:
      summary: Interrupt the running cell.
      responses: { "204": *done, default: *error }
  /sandboxes/{sandbox}/commands:
    parameters: [*id]
    get:
      summary: List the commands that are running, and those that ended last.
      responses:
        "200":
          description: The commands.
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Command" } } } }
        default: *error
    post:
      summary: Run a line of bash. Unless it is in the background, hanging up kills it.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/CommandOrder" } } } }
      responses:
        "200": &ran
          description: Its result. With `stream`, one JSON object a line as output appears.
          content:
            application/json: { schema: { $ref: "#/components/schemas/CommandResult" } }
            application/x-ndjson: { schema: { $ref: "#/components/schemas/CommandLine" } }
        "201":
          description: It has started in the background.
          content:
            application/json:
              schema: { type: object, required: [pid, tag], properties: { pid: { type: integer }, tag: { type: string } } }
        default: *error
  /sandboxes/{sandbox}/commands/{pid}:
    parameters:
      - *id
      - &pid { name: pid, in: path, required: true, schema: { type: integer } }
      - &tag { name: tag, in: query, schema: { type: string }, description: Tells it from a later command with its pid. }
    delete:
      summary: Kill a command, with its children.
      responses:
        "200":
          description: Killed.
          content:
            application/json:
              schema: { type: object, required: [was_running], properties: { was_running: { type: boolean } } }
        default: *error
  /sandboxes/{sandbox}/commands/{pid}/wait:
    parameters: [*id, *pid]
    post:
      summary: Wait for a command's end. Neither the timeout nor hanging up stops it.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/WaitOrder" } } } }
      responses: { "200": *ran, default: *error }
  /sandboxes/{sandbox}/commands/{pid}/stdin:
    parameters: [*id, *pid, *tag, { name: close, in: query, schema: { type: boolean }, description: End its input. }]
    put:
      summary: Add to a command's input.
      requestBody: { content: { application/octet-stream: {} } }
      responses: { "204": *done, default: *error }
  /sandboxes/{sandbox}/commands/{pid}/resize:
    parameters: [*id, *pid]
    post:
      summary: Give a command's terminal another size.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/ResizeOrder" } } } }
      responses: { "204": *done, default: *error }
  /sandboxes/{sandbox}/functions:
    parameters: [*id]
    get:
      summary: A WebSocket that serves one host function. `Expose` in control_calls.py gives its messages.
      responses: { "101": &socket { description: Switching protocols. }, default: *error }
  /sandboxes/{sandbox}/ports/{port}:
    parameters: [*id, { name: port, in: path, required: true, schema: { type: integer } }]
    get:
      summary: A WebSocket that carries one connection to a port of the guest. An empty message ends a direction.
      responses: { "101": *socket, default: *error }
  /sandboxes/{sandbox}/ports/{port}/window:
    parameters: [*id, { name: port, in: path, required: true, schema: { type: integer } }]
    post:
      summary: Get the address at which a browser is shown a granted port, under an origin of its own.
      responses:
        "200":
          description: The address. Whoever has it can use that server, for as long as the grant stands.
          content:
            application/json: { schema: { type: object, required: [url], properties: { url: { type: string } } } }
        default: *error
  /sandboxes/{sandbox}/hibernate:
    parameters: [*id]
    post:
      summary: Put a sandbox to sleep, after the cells that are queued.
      responses: { "200": *sandbox, default: *error }
  /sandboxes/{sandbox}/fork:
    parameters: [*id]
    post:
      summary: Start an independent kernel in a saved state. A notebook's kernel gets a copy of the notebook.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/ForkOrder" } } } }
      responses: { "201": *sandbox, default: *error }
  /sandboxes/{sandbox}/restore:
    parameters: [*id]
    post:
      summary: Return a sandbox to a checkpoint.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/RestoreOrder" } } } }
      responses:
        "200":
          description: Restored.
          content:
            application/json:
              schema:
                type: object
                required: [checkpoint, can_undo]
                properties:
                  checkpoint: { $ref: "#/components/schemas/Checkpoint" }
                  can_undo: { type: boolean, description: Whether before-restore was kept. }
        default: *error
  /sandboxes/{sandbox}/checkpoints:
    parameters: [*id]
    get:
      summary: List the checkpoints of a sandbox's notebook, or else of the sandbox and its forks.
      responses: { "200": &checkpoints { $ref: "#/components/responses/Checkpoints" }, default: *error }
    post:
      summary: Save a checkpoint, in place of any with that name.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/NewCheckpoint" } } } }
      responses: { "201": &checkpoint { $ref: "#/components/responses/Checkpoint" }, default: *error }
  /sandboxes/{sandbox}/requests:
    parameters: [*id]
    get:
      summary: List what its cells asked for and nobody has answered. It is not woken.
      responses:
        "200":
          description: The open requests.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Request" } } }
        default: *error
  /sandboxes/{sandbox}/requests/{request}:
    parameters: [*id, { name: request, in: path, required: true, schema: { type: string }, description: Its id. }]
    post:
      summary: Answer a request.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } } }
      responses:
        "200":
          description: The grant, which is null after `no`.
          content:
            application/json:
              schema:
                type: object
                required: [grant]
                properties: { grant: { oneOf: [{ $ref: "#/components/schemas/Grant" }, { type: "null" }] } }
        default: *error
  /sandboxes/{sandbox}/grants:
    parameters: [*id]
    get:
      summary: List the grants of a sandbox and of its project.
      responses:
        "200":
          description: The grants.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Grant" } } }
        default: *error
    post:
      summary: Grant something by name. A path must lie below the server's root.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/NewGrant" } } } }
      responses:
        "201":
          description: The grant.
          content: { application/json: { schema: { $ref: "#/components/schemas/Grant" } } }
        default: *error
  /sandboxes/{sandbox}/changes:
    parameters:
      - *id
      - &changed
        name: path
        in: query
        schema: { type: array, items: { type: string } }
        description: Only at and below these paths, which start at the project.
    get:
      summary: List the pending changes of a sandbox's project, or its own, by path. It is not woken.
      responses:
        "200":
          description: The changes.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Change" } } }
        default: *error
  /sandboxes/{sandbox}/changes/diff:
    parameters: [*id, *changed]
    get:
      summary: Compare the host's files below the server's root with what cells see.
      responses:
        "200":
          description: A line that names each change, and a unified diff for text. Cells chose that text.
          content:
            application/json:
              schema: { type: object, required: [diff], properties: { diff: { type: string } } }
        default: *error
  /sandboxes/{sandbox}/changes/apply:
    parameters: [*id]
    post:
      summary: Put pending changes on the host, below the server's root. What is replaced is kept as an artifact.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/ApplyOrder" } } } }
      responses:
        "200":
          description: What was applied, and what is still pending.
          content:
            application/json:
              schema:
                type: object
                required: [applied, waiting]
                properties:
                  applied: &paths { type: array, items: { type: string } }
                  waiting: { type: array, items: { $ref: "#/components/schemas/Waiting" } }
        default: *error
  /sandboxes/{sandbox}/changes/discard:
    parameters: [*id]
    post:
      summary: Drop pending changes below the server's root, so that cells see the host's files again.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/DiscardOrder" } } } }
      responses:
        "200":
          description: What was dropped.
          content:
            application/json: { schema: { type: object, required: [discarded], properties: { discarded: *paths } } }
        default: *error
  /sandboxes/{sandbox}/changes/revert:
    parameters: [*id]
    post:
      summary: Take back the project's last application, whose changes are then pending again.
      responses:
        "200":
          description: The paths that are as they were before it.
          content:
            application/json: { schema: { type: object, required: [reverted], properties: { reverted: *paths } } }
        default: *error
  /sandboxes/{sandbox}/packages:
    parameters: [*id]
    get:
      summary: List the packages that a sandbox has besides its image's.
      responses:
        "200": &packages
          description: The packages.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Package" } } }
        default: *error
    post:
      summary: Install what `packages` or a grant allows, and list those that came.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/InstallOrder" } } } }
      responses: { "200": *packages, default: *error }
  /sandboxes/{sandbox}/grants/{grant}:
    parameters: [*id, { name: grant, in: path, required: true, schema: { type: string }, description: Its id. }]
    delete:
      summary: Withdraw a grant.
      responses: { "204": *done, default: *error }
  /sandboxes/{sandbox}/transcripts:
    parameters: [*id]
    get:
      summary: List what a kernel's cells have shown, if an agent ran them or their page has been closed.
      parameters:
        - { name: after, in: query, schema: { type: string }, description: "An earlier `cursor`, to get only what is new." }
      responses:
        "200":
          description: The cells, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [cursor, cells]
                properties:
                  cursor: { type: string }
                  cells: { type: array, items: { $ref: "#/components/schemas/Transcript" } }
        default: *error
  /sandboxes/{sandbox}/steps:
    parameters: [*id]
    get:
      summary: List the states that are kept for undo, oldest first. A fork takes a step's id as its checkpoint.
      parameters: [{ name: settled, in: query, schema: { type: boolean }, description: Wait for those on their way. }]
      responses:
        "200":
          description: The steps.
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Step" } } } }
        default: *error
  /sandboxes/{sandbox}/steps/{step}/checkpoint:
    parameters: [*id, { name: step, in: path, required: true, schema: { type: string }, description: Its id. }]
    post:
      summary: Keep a step as a named checkpoint.
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/CheckpointChange" } } }
      responses: { "201": *checkpoint, default: *error }
  /sandboxes/{sandbox}/undo:
    parameters: [*id]
    post:
      summary: Return to before the last cells, or to a step. It never goes further back than it was asked to.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/UndoOrder" } } } }
      responses:
        "200": &undone
          description: What was taken back.
          content: { application/json: { schema: { $ref: "#/components/schemas/Undone" } } }
        default: *error
  /sandboxes/{sandbox}/redo:
    parameters: [*id]
    post:
      summary: Take back the last undo.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/RedoOrder" } } } }
      responses: { "200": *undone, default: *error }
  /sandboxes/{sandbox}/files/{path}:
    parameters:
      - *id
      - { name: path, in: path, required: true, schema: { type: string }, description: Below the workspace. }
      - { name: path, in: query, schema: { type: string }, description: "Any path of the guest's, in place of that one." }
      - { name: user, in: query, schema: { type: string }, description: "One of the image's, whose rights the call has." }
    get:
      summary: Read a file, or list a folder.
      parameters:
        - { name: action, in: query, schema: { enum: [stat, list, read] }, description: "`read` gives one piece." }
        - &offset { name: offset, in: query, schema: { type: integer }, description: Where the piece begins. }
        - { name: size, in: query, schema: { type: integer }, description: Of the piece. 4 MiB at most. }
      responses:
        "200":
          description: A file's bytes, as an attachment, or a folder's entries.
          content:
            application/octet-stream: {}
            application/json:
              schema:
                oneOf: [{ type: array, items: &entry { $ref: "#/components/schemas/Entry" } }, *entry]
        default: *error
    put:
      summary: Write a file whole, and make the folders above it.
      parameters:
        - { name: mode, in: query, schema: { type: integer }, description: "The permission bits, in decimal." }
        - { name: upload, in: query, schema: { type: string }, description: A name for a file that comes in pieces. }
        - *offset
        - { name: last, in: query, schema: { type: boolean }, description: The file appears with this piece. }
      requestBody: { content: { application/octet-stream: {} } }
      responses: { "204": *done, default: *error }
    post:
      summary: Rename a file, or make a folder.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/FileOrder" } } } }
      responses: { "204": *done, default: *error }
    delete:
      summary: Remove a file or a folder from the sandbox.
      responses: { "204": *done, default: *error }
  /sandboxes/{sandbox}/artifacts:
    parameters: [*id]
    get:
      summary: List the artifacts of a sandbox's notebook, or else of the sandbox and its forks.
      responses: { "200": &artifacts { $ref: "#/components/responses/Artifacts" }, default: *error }
  /sandboxes/{sandbox}/artifacts/{sha256}:
    parameters:
      - *id
      - &sha256 { $ref: "#/components/parameters/sha256" }
      - &path { $ref: "#/components/parameters/path" }
    get:
      summary: Download one of a sandbox's artifacts.
      responses: { "200": &download { $ref: "#/components/responses/Download" }, default: *error }
    delete:
      summary: Delete the versions that have these bytes. The sandbox keeps its file.
      responses: { "204": *done, default: *error }
  /checkpoints:
    parameters: [&notebook { $ref: "#/components/parameters/notebook" }]
    get:
      summary: List all checkpoints, or a notebook's. No kernel need run.
      responses: { "200": *checkpoints, default: *error }
  /checkpoints/{checkpoint}:
    parameters: [{ name: checkpoint, in: path, required: true, schema: { type: string }, description: Its id. }]
    get:
      summary: Describe a checkpoint.
      responses: { "200": *checkpoint, default: *error }
    patch:
      summary: Rename a checkpoint, which then no longer expires.
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/CheckpointChange" } } }
      responses: { "200": *checkpoint, default: *error }
    delete:
      summary: Delete a checkpoint.
      responses: { "204": *done, default: *error }
  /artifacts:
    parameters: [*notebook]
    get:
      summary: List all versions of all artifacts, or of a notebook's. No kernel need run.
      responses: { "200": *artifacts, default: *error }
  /artifacts/save:
    post:
      summary: Save several of a notebook's artifacts, each at its own path.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/SaveAllOrder" } } } }
      responses:
        "200":
          description: What was saved, by its path below the server's root, and what was not.
          content:
            application/json:
              schema:
                type: object
                required: [saved, skipped]
                properties:
                  saved: { type: array, items: { type: string } }
                  skipped: { type: array, items: { $ref: "#/components/schemas/Skipped" } }
        default: *error
  /artifacts/{sha256}:
    parameters: [*sha256, *path, *notebook]
    get:
      summary: Download an artifact. The notebook's own record of it is preferred.
      responses: { "200": *download, default: *error }
    delete:
      summary: Delete the versions that have these bytes.
      parameters:
        - { name: sandbox, in: query, schema: { type: string }, description: Only those that it wrote. }
        - { name: missing_ok, in: query, schema: { type: boolean } }
      responses: { "204": *done, default: *error }
  /artifacts/{sha256}/preview:
    parameters: [*sha256, *path, *notebook]
    get:
      summary: Describe an artifact, with its first rows or lines.
      responses:
        "200":
          description: The preview.
          content: { application/json: { schema: { $ref: "#/components/schemas/Preview" } } }
        default: *error
  /artifacts/{sha256}/save:
    parameters: [*sha256]
    post:
      summary: Save an artifact at its own path, or beside a notebook under the last part of that path.
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/SaveOrder" } } } }
      responses:
        "200":
          description: Where it now is, below the server's root.
          content:
            application/json:
              schema: { type: object, required: [path], properties: { path: { type: string } } }
        default: *error
components:
  securitySchemes:
    token: { type: apiKey, in: header, name: Authorization, description: "`token`, a space and Jupyter's token." }
  parameters:
    sandbox: { name: sandbox, in: path, required: true, schema: { type: string }, description: Its kernel id. }
    sha256: { name: sha256, in: path, required: true, schema: { type: string }, description: The whole digest. }
    path: { name: path, in: query, schema: { type: string }, description: Picks among files with equal bytes. }
    notebook: { name: notebook, in: query, schema: { type: string }, description: Below the server's root. }
  responses:
    Error:
      description: A failure. Status 429 comes with Retry-After.
      content:
        application/json:
          schema: { type: object, required: [error], properties: { error: { $ref: "#/components/schemas/Error" } } }
    Sandbox:
      description: The sandbox.
      content: { application/json: { schema: { $ref: "#/components/schemas/Sandbox" } } }
    Checkpoint:
      description: The checkpoint.
      content: { application/json: { schema: { $ref: "#/components/schemas/Checkpoint" } } }
    Checkpoints:
      description: Oldest first.
      content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Checkpoint" } } } }
    Artifacts:
      description: Every version, oldest first.
      content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Artifact" } } } }
    Download:
      description: The bytes, as an attachment, after their digest was checked.
      content: { "*/*": {} }
  schemas:
    Duration:
      type: [string, number, "null"]
      examples: [90s, 15m, 3600]
    NewSandbox:
      type: object
      additionalProperties: false
      properties:
        kernel_name: { type: string, default: sandboxed-python }
        notebook: { type: [string, "null"], description: Start a session for this notebook. }
        checkpoint: { type: [string, "null"], description: "Any checkpoint's id, or the name of one of the notebook's." }
        profile: { type: object, additionalProperties: true, description: "Profile keys. Those that reach the host need the policy's leave." }
        program: &program { type: boolean, default: false, description: "Start it as the SDK does, and not as a kernel." }
        metadata: { type: [object, "null"], additionalProperties: { type: string }, description: With `program`. }
    SandboxChange:
      type: object
      additionalProperties: false
      properties:
        idle_timeout: { $ref: "#/components/schemas/Duration", description: Null is none. }
        timeout: { $ref: "#/components/schemas/Duration", description: It ends this long from now. Null is never. }
    Code:
      type: object
      additionalProperties: false
      required: [code]
      properties:
        code: { type: string }
        timeout: { $ref: "#/components/schemas/Duration", description: "Null is the profile's; `none` lifts it." }
        tags: { type: array, items: { type: string }, description: The cell's in its notebook. Some steer `reuse`. }
    NewCheckpoint:
      type: object
      additionalProperties: false
      properties:
        name: { type: [string, "null"], description: "Without one it is named after the time, and expires." }
    CheckpointChange:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: { type: string }
    RestoreOrder:
      type: object
      additionalProperties: false
      required: [checkpoint]
      properties:
        checkpoint: { type: string, description: "The name of one of its own, or any checkpoint's id." }
        undo: { type: boolean, default: true, description: Keep the present state as before-restore. }
    ForkOrder:
      type: object
      additionalProperties: false
      properties:
        checkpoint: { type: [string, "null"], description: "A name or an id. Without one, the present state." }
        reseed: { type: boolean, default: false, description: Give the copy random numbers of its own. }
        program: *program
    CommandOrder:
      type: object
      additionalProperties: false
      required: [command]
      properties:
        command: { type: string }
        timeout: { $ref: "#/components/schemas/Duration", description: "Null is the profile's, or in the background none." }
        cwd: { type: string, default: . }
        env: { type: object, additionalProperties: { type: string } }
        stdin: { type: string }
        stdin_base64: { type: string }
        keep_stdin: { type: boolean, default: false, description: Leave its input open for more. }
        background: { type: boolean, default: false }
        stream: &stream { type: boolean, default: false }
        user: { type: [string, integer, "null"], description: "One of the image's." }
        pty: &pty { type: [array, "null"], items: { type: integer }, description: "A terminal's rows and columns." }
    ResizeOrder:
      type: object
      additionalProperties: false
      required: [pty]
      properties:
        tag: { type: string }
        pty: *pty
    WaitOrder:
      type: object
      additionalProperties: false
      properties:
        tag: { type: string }
        timeout: { $ref: "#/components/schemas/Duration" }
        stream: *stream
        passive: { type: boolean, default: false, description: Neither wake the sandbox nor keep it awake. }
    Command:
      type: object
      required: [pid, tag, command, cwd, exit_code]
      properties:
        pid: { type: integer }
        tag: { type: string }
        command: { type: string, description: Its beginning. }
        cwd: { type: string }
        exit_code: &exit { type: [integer, "null"], description: "Null while it runs, and negative for a signal." }
    CommandResult:
      type: object
      required: [stdout, stderr, exit_code, truncated, artifacts]
      properties:
        stdout: { type: string }
        stderr: { type: string }
        exit_code: *exit
        truncated: { type: boolean, description: Whether the middle of a stream was cut. }
        artifacts: { type: array, items: { type: object } }
    CommandLine:
      type: object
      required: [type]
      properties:
        type: { enum: [started, stdout, stderr, result, failure] }
        pid: { type: integer }
        tag: { type: string }
        text: { type: string }
        result: { $ref: "#/components/schemas/CommandResult" }
        error: { $ref: "#/components/schemas/Error" }
    FileOrder:
      type: object
      additionalProperties: false
      required: [action]
      properties:
        action: { enum: [rename, make_dir] }
        path: { type: [string, "null"], description: In place of the route's. }
        target: { type: [string, "null"], description: For `rename`. }
        user: { type: [string, "null"] }
    SaveOrder:
      type: object
      additionalProperties: false
      required: [notebook]
      properties:
        notebook: { type: string }
        path: { type: [string, "null"], description: Picks among files with equal bytes. }
        overwrite: { type: boolean, default: false }
        keep_folders:
          type: boolean
          default: false
          description: Save it at its own path. A file that it replaces is kept as an artifact.
    ArtifactKey:
      type: object
      additionalProperties: false
      required: [path, sha256]
      properties:
        path: { type: string }
        sha256: { type: string }
    SaveAllOrder:
      type: object
      additionalProperties: false
      required: [notebook]
      properties:
        notebook: { type: string }
        files:
          type: [array, "null"]
          items: { $ref: "#/components/schemas/ArtifactKey" }
          description: Null is the newest version of each file that its cells wrote.
        active: { type: boolean, default: false, description: "Also save code, notebooks and configuration." }
        overwrite: { type: boolean, default: false }
    Skipped:
      type: object
      required: [path, sha256, reason, why]
      properties:
        path: { type: string }
        sha256: { type: string }
        reason: { enum: [active, taken, refused], description: "`active` or `overwrite` lifts the first two." }
        why: { type: string }
    Answer:
      type: object
      additionalProperties: false
      required: [answer]
      properties:
        answer: { enum: ["yes", always, "no"], description: "`always` remembers the grant for the project." }
        subject: { type: [string, "null"], description: "The subject that was shown. Any other is refused." }
        host: { type: [string, "null"], description: "For a request with `needs_host`: the one that may be sent the secret." }
    NewGrant:
      type: object
      additionalProperties: false
      required: [kind, subject]
      properties:
        kind: { $ref: "#/components/schemas/Kind" }
        subject: { type: string, description: "A path from the project, `all:` and a folder, `memory=8GiB`, requirements, `host:port`, or a variable's name." }
        remember: { type: boolean, default: false, description: Keep it for the project. }
    DiscardOrder:
      type: object
      additionalProperties: false
      properties:
        paths:
          type: [array, "null"]
          minItems: 1
          items: { type: string }
          description: Files or folders, from the project. Null is all that lie below the server's root.
    ApplyOrder:
      type: object
      additionalProperties: false
      properties:
        paths:
          type: [array, "null"]
          minItems: 1
          items: { type: string }
          description: As for a discard. A file's own path applies it even if it is code, or in conflict.
        all: { type: boolean, default: false, description: Also apply code and configuration. }
    Change:
      type: object
      required: [path, kind, from, type, size, notebook, sandbox, cell, cell_id, conflict, active, waits, destination]
      properties:
        path: { type: string, description: "From the project. A cell chose it, so show it only as text." }
        kind: { enum: [added, modified, deleted, renamed] }
        from: { type: [string, "null"], description: The path that a renamed file had. }
        type: { enum: [file, folder, link] }
        size: { type: [integer, "null"] }
        notebook: { type: [string, "null"], description: Null if it has none below the server's root. }
        sandbox: { type: string }
        cell: { type: [integer, "null"], description: The execution count of the cell that made it. }
        cell_id: { type: [string, "null"] }
        conflict: { type: boolean, description: Whether the host's file was edited too. }
        active: { type: [string, "null"], description: Why it counts as code or configuration. }
        waits: { type: [string, "null"], description: What keeps it from being applied. }
        destination: { type: [string, "null"], description: Its path below the server's root. Null outside it. }
    Waiting:
      type: object
      required: [path, why]
      properties:
        path: { type: string }
        why: { type: string }
    InstallOrder:
      type: object
      additionalProperties: false
      required: [requirements]
      properties:
        requirements: { type: array, items: { type: string }, examples: [[tabulate, "polars>=1"]] }
        upgrade: { type: boolean, default: false }
    Package:
      type: object
      required: [name, version, wheel, sha256, size]
      properties:
        name: { type: string }
        version: { type: string }
        wheel: { type: string, description: The file's name. }
        sha256: { type: string, description: Of that file. Empty if its index gives none. }
        size: { type: integer, description: Unpacked. }
    Kind:
      enum: [read, write, limit, package, network, variable, tool, environment, port, project]
    Request:
      type: object
      required: [id, kind, subject, shown, title, exposes, cell_id, needs_rerun, is_waiting, line, needs_host, trust_covers]
      properties:
        id: { type: string }
        kind: { $ref: "#/components/schemas/Kind" }
        subject: { type: string }
        shown: &shown { type: string, description: "The subject to display, with misleading characters escaped." }
        title: { type: string, description: What is asked. }
        exposes: { type: string, description: What allowing it would expose or change. }
        cell_id: { type: [string, "null"], description: The last cell that asked. }
        needs_rerun: { type: boolean, description: False if allowing it is enough. }
        is_waiting: { type: boolean, description: Whether a cell is held until the answer. }
        line: { type: [string, "null"], description: "The line of the cell's code that asked, if it is known." }
        needs_host: { type: boolean, description: Whether it is a variable that can be given only as a secret. }
        trust_covers: { type: boolean, description: Whether a `project` grant would meet it. }
    Grant:
      type: object
      required: [id, kind, subject, shown, scope, created, note]
      properties:
        id: { type: string }
        kind: { $ref: "#/components/schemas/Kind" }
        subject: { type: string }
        shown: *shown
        scope: { enum: [kernel, project] }
        created: { type: number, description: Seconds since 1970. }
        note: { type: [string, "null"], description: A warning to show with it. }
    Error:
      type: object
      required: [code, message, state_lost]
      properties:
        code: { type: string }
        message: { type: string }
        state_lost: { type: boolean, description: Whether the interpreter's variables are gone. }
        reason: { type: [string, "null"], examples: [not_found, is_a_folder, not_permitted, no_room] }
        errno: { type: [integer, "null"] }
        result: { $ref: "#/components/schemas/CommandResult", description: "After a command's timeout, its output so far." }
    Sandbox:
      type: object
      description: While it is starting, most fields are null.
      required:
        [id, state, move, backend, notebook, started_by, profile, memory_used, files_used, sleeps_in, caveat,
         enforcement, weaker_limits, shared, used, cells_in_state, requests_in_state, lost, project, shares_project]
      properties:
        id: { type: string }
        state: { enum: [starting, idle, busy, hibernated, stopped] }
        move: { enum: [starting, saving, restoring, hibernating, waking, stopping, null] }
        backend: { type: string }
        notebook: { type: [string, "null"], description: Null if it has none below the server's root. }
        started_by: { enum: [server, other_jupyter, program] }
        profile: { oneOf: [{ $ref: "#/components/schemas/Profile" }, { type: "null" }] }
        memory_used: { type: integer }
        files_used: { type: [integer, "null"] }
        sleeps_in: { type: [number, "null"], description: Seconds until the idle action. }
        caveat: { type: [string, "null"], description: Why this backend is for testing only. }
        enforcement: { type: [string, "null"] }
        weaker_limits: { type: [array, "null"], items: { type: string } }
        shared: { type: [string, "null"], description: What it sees of the host's files. }
        project: { type: [string, "null"], description: The project's folder on the host. }
        shares_project: { type: [boolean, "null"] }
        network: { type: [array, "null"], items: { type: string }, description: The destinations that are open. }
        image: { type: [string, "null"] }
        root: { type: [object, "null"], description: "An OCI image's digest, user and working folder, and whose Python runs cells." }
        node: { type: [string, "null"] }
        packages: { type: [array, "null"], items: { $ref: "#/components/schemas/Package" } }
        metadata: { type: [object, "null"], additionalProperties: { type: string } }
        ends_in: { type: [number, "null"], description: Seconds until its lifetime is over. }
        notice: { type: [string, "null"], description: What an agent did that the notebook's person must hear of. }
        changes: { type: [integer, "null"], description: How many changes are pending. }
        has_own_changes: { type: [boolean, "null"], description: "Whether they end with it, and are not its project's." }
        used: { type: [boolean, "null"], description: Whether it has run or restored anything. }
        steps_kept: { type: [integer, "null"], description: How many steps it keeps for undo. }
        steps_note: { type: [string, "null"], description: "Why there are fewer steps than cells, if there are." }
        cells_in_state:
          type: [object, "null"]
          additionalProperties: { type: integer }
          description: After a restore or a loss, the execution count of each cell id that the state comes from.
        requests_in_state:
          type: [object, "null"]
          additionalProperties: { type: string }
          description: For those cell ids, the message id of the execute_request, if the checkpoint has it.
        latest_in_state:
          type: [array, "null"]
          items: { type: string }
          description: Those of the cell ids whose latest run in this kernel, by any client, is the one in the state.
        lost: { oneOf: [{ $ref: "#/components/schemas/Error" }, { type: "null" }] }
    Profile:
      type: object
      description: Every profile key, of which these are the limits. Sizes in bytes and times in seconds. `env` by name only.
      additionalProperties: true
      required:
        [memory, cpus, disk, processes, files, cell_timeout, output_limit, idle_timeout, idle_action, max_lifetime,
         mounts, outputs]
      properties:
        memory: { type: integer }
        cpus: { type: number }
        disk: { type: integer }
        processes: { type: integer }
        files: { type: integer }
        cell_timeout: { type: [number, "null"] }
        output_limit: { type: integer }
        idle_timeout: { type: [number, "null"] }
        idle_action: { enum: [hibernate, shutdown] }
        max_lifetime: { type: [number, "null"] }
        mounts: { type: object, additionalProperties: { type: string }, description: Host folders by guest path. }
        outputs: { enum: [folder, in_place, none] }
    Checkpoint:
      type: object
      required:
        [id, name, kind, sandbox, notebook, notebook_deleted, created, size, after_cell, after_cell_id, after_code]
      properties:
        id: { type: string }
        name: { type: string }
        kind: { enum: [named, automatic, step] }
        sandbox: { type: string }
        notebook: { type: [string, "null"] }
        notebook_deleted: { type: boolean, description: "If so, `notebook` is where it last was, and may be another's now." }
        created: { type: number, description: Seconds since 1970. }
        size: { type: integer }
        after_cell: { type: integer, description: The execution count of the cell that it followed. }
        after_cell_id: { type: [string, "null"] }
        after_code: { type: string, description: That cell's first line. }
    Transcript:
      type: object
      required: [request, session, cell_id, code, count, changed, is_running, is_cut, outputs]
      properties:
        request: { type: string, description: The message id of the execute_request. }
        session: { type: [string, "null"], description: Of the page that ran it. Null for an agent's cell. }
        cell_id: { type: [string, "null"] }
        code: { type: string }
        count: { type: integer }
        changed: { type: number, description: "When it last showed something or ended, in seconds since 1970." }
        is_running: { type: boolean }
        is_cut: { type: boolean, description: Whether the start of its output gave way. }
        outputs:
          type: array
          items:
            type: object
            required: [type, content]
            description: A message of Jupyter's iopub channel.
            properties: { type: { type: string }, content: { type: object, additionalProperties: true } }
    Step:
      type: object
      required:
        [id, created, size, is_blank, after_cell, after_cell_id, after_code, undo, before_cell, before_cell_id, is_redo,
         before_code, reruns, reruns_from, before_loss]
      properties:
        id: { type: string }
        created: { type: number, description: Seconds since 1970. }
        size: { type: [integer, "null"], description: What it added on the disk. Null while it is being packed. }
        is_blank: { type: boolean, description: "A new interpreter, which cannot be named or forked." }
        after_cell: { type: [integer, "null"], description: The execution count of the cell that it followed. }
        after_cell_id: { type: [string, "null"] }
        after_code: { type: string, description: "That cell's first line, or what else it followed." }
        undo: { type: [integer, "null"], description: How many cells back it is. Null for a state that was undone. }
        before_cell: { type: [integer, "null"], description: The cell that came next on the way to the present state. }
        before_cell_id: { type: [string, "null"] }
        before_code: { type: [string, "null"], description: "That cell's first line, or what else came next." }
        reruns:
          type: integer
          description: How many quick cells are run again to reach it. If any, it has no snapshot to name or fork.
        reruns_from: { type: [string, "null"], description: The first line of the first of them. }
        before_loss:
          type: [string, "null"]
          description: An id of the latest loss, if this step has the variables that it took, until that is undone.
        is_redo: { type: boolean, description: Whether a redo returns to it. }
    UndoOrder:
      type: object
      additionalProperties: false
      properties:
        n: { type: integer, default: 1 }
        step: { type: [string, "null"], description: "A step's id, in place of `n`." }
        force: &force { type: boolean, default: false, description: Go back even if the present state cannot be kept. }
    RedoOrder: { type: object, additionalProperties: false, properties: { force: *force } }
    Undone:
      type: object
      required: [step, where, cells, can_redo, not_undone, reran, differed, changed_inputs]
      properties:
        step: { oneOf: [{ $ref: "#/components/schemas/Step" }, { type: "null" }] }
        where: { type: string, examples: ["just before cell [4]"] }
        cells: { type: integer, description: How many were taken back. }
        can_redo: { type: boolean }
        reran: { type: integer, description: How many quick cells were run again. }
        differed: { type: array, items: { type: string }, description: Those of them whose output came out differently. }
        changed_inputs:
          type: array
          items: { type: string }
          description: Files that they read, and that have changed since their first run.
        not_undone: { type: array, items: { type: string }, description: Files that they changed and that stay as they are. }
        sent_to: { type: array, items: { type: string }, description: Destinations that they sent something to. }
    Artifact:
      type: object
      required:
        [path, root, size, sha256, mime, marks, warning, not_passive, active, cell, cell_id, sandbox, notebook,
         exported, not_exported, created]
      properties:
        path: { type: string }
        root: { type: [string, "null"], description: "The project's folder, if `path` starts there and not at the notebook." }
        size: { type: integer }
        sha256: { type: string }
        mime: { type: string }
        marks:
          type: array
          items: { enum: [secret, formulas, macros, replaced] }
          description: "`replaced` marks the host's own version, kept when another was put in its place."
        warning: { type: [string, "null"], description: The other marks in words. }
        not_passive: { type: [string, "null"], description: Why a host program might run or obey it. }
        active: { type: [string, "null"], description: "Why it counts as code or configuration." }
        cell: { type: [integer, "null"] }
        cell_id: { type: [string, "null"] }
        sandbox: { type: string }
        notebook: { type: [string, "null"] }
        exported: { type: [string, "null"], description: Where it was put below the server's root. }
        not_exported: { type: [string, "null"], description: Why it was not. }
        created: { type: number }
    Preview:
      type: object
      required: [artifact, rows, lines, no_preview, name_taken, destination, destination_taken, saved_as]
      properties:
        artifact:
          oneOf: [{ $ref: "#/components/schemas/Artifact" }, { type: "null" }]
          description: Null if it has expired.
        rows: { type: [array, "null"], items: { type: array, items: { type: string } } }
        lines: { type: [array, "null"], items: { type: string } }
        name_taken: { type: boolean, description: Whether something beside the notebook has its name. }
        no_preview: { type: [string, "null"], description: Why a table or a text has no rows or lines. }
        destination: { type: [string, "null"], description: "Where `keep_folders` saves it. Null outside the server's root." }
        destination_taken: { type: boolean }
        saved_as: { type: [string, "null"], description: "Its destination or its export, if that file has these bytes now." }
    Entry:
      type: object
      required: [name, type, size, modified]
      properties:
        name: { type: string }
        type: { type: string, examples: [file, dir, link, other] }
        size: { type: integer }
        modified: { type: number }
        mode: { type: [integer, "null"] }
    Line:
      type: object
      required: [type]
      properties:
        type: { type: string, description: "A Jupyter message type. The last is execute_reply, or failure." }
        content: { type: object, additionalProperties: true, description: As in Jupyter's messaging protocol. }
        cellwall: { type: object, description: "With execute_reply: artifacts, requests, truncated, reused and error." }
        error: { $ref: "#/components/schemas/Error", description: With failure. }
