from unstated.checks.project.code_files import list_files

__all__ = ["list_files"]
