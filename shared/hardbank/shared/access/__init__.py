"""Who is calling, and in what role. `least_roles` says what each RPC asks for."""

from hardbank.shared.access.callers import Caller, Role, current_caller

__all__ = ["Caller", "Role", "current_caller"]
