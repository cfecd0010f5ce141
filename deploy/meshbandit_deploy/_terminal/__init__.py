"""Shows a result, or what ``check`` has found."""

from meshbandit_deploy._terminal.results import finish, show_check

__all__ = ["finish", "show_check"]
