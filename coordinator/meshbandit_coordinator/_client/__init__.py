"""The operator's end of a command. It loads no numpy, so that commands start fast."""

from meshbandit_coordinator._client.sending import send_command
from meshbandit_coordinator._client.token import kept_operator_token, operator_token_path

__all__ = ["kept_operator_token", "operator_token_path", "send_command"]
