from support.projects import folder, project, serving  # noqa: F401
