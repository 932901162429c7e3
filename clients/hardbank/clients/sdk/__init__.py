"""The Python SDK. docs/sdk.md has examples."""

from hardbank.clients.sdk._calibrations import CalibrateOptions
from hardbank.clients.sdk._client import Client, Explanation
from hardbank.clients.sdk._connection import Stubs, pages
from hardbank.clients.sdk._doctor import diagnose
from hardbank.clients.sdk._evaluation import EvaluateOptions
from hardbank.clients.sdk._records import record, records
from hardbank.clients.sdk._request import HardenOptions
from hardbank.clients.sdk._solver import running_solver, serve_solver
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.errors import (
    HardbankError,
    InvalidInputError,
    NotAllowedError,
    NotFoundError,
    PreconditionError,
    StaleError,
    UnauthenticatedError,
    UnavailableError,
)

__all__ = [
    "BankMapping",
    "CalibrateOptions",
    "Client",
    "EvaluateOptions",
    "Explanation",
    "HardbankError",
    "HardenOptions",
    "InvalidInputError",
    "NotAllowedError",
    "NotFoundError",
    "PreconditionError",
    "StaleError",
    "Stubs",
    "UnauthenticatedError",
    "UnavailableError",
    "diagnose",
    "pages",
    "record",
    "records",
    "running_solver",
    "serve_solver",
]
