"""The rules of the `local` writer. They do no I/O, and give the same result for the same content."""

from hardbank.services.mirror_gen.local.alignment import Embed
from hardbank.services.mirror_gen.local.drafts import write_questions
from hardbank.services.mirror_gen.local.reasoning import Finding, find_key, write_mirror
from hardbank.services.mirror_gen.local.reasons import Reason

# Part of the writer's fingerprint: raise it whenever a rule changes, or stored drafts are reused.
VERSION = "2"

__all__ = ["VERSION", "Embed", "Finding", "Reason", "find_key", "write_mirror", "write_questions"]
