"""The reply reader, under the name that users import it by."""

from hardbank.shared.domain.replies import read_answer, read_choice, without_thinking

__all__ = ["read_answer", "read_choice", "without_thinking"]
