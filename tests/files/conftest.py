from support.projects import serving  # noqa: F401
