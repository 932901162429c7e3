"""Writes banks: in our own layout, in the one they came in, or as a dataset folder. See docs/export.md."""

from hardbank.clients.formats.export.card import Provenance
from hardbank.clients.formats.export.writer import FORMATS, Export, choose_format, unscorable

__all__ = ["FORMATS", "Export", "Provenance", "choose_format", "unscorable"]
