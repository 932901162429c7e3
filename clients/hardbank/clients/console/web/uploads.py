"""Saves a form's files in a temporary folder, for the SDK to read."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.datastructures import UploadFile

from hardbank.clients.console.web.forms import FieldError, Form
from hardbank.clients.formats.predictions.fit import PoorFit
from hardbank.shared.errors import HardbankError, InvalidInputError


class UnconfirmedError(Exception):
    """Stops a start, before anything is stored, at a warning that the user should first accept."""


class Uploads:
    def __init__(self, form: Form, folder: Path) -> None:
        self.folder = folder
        self.warnings: list[str] = []
        self._form = form

    def file(self, field: str) -> Path | None:
        return next(iter(self.each(field)), None)

    def files(self, field: str) -> Path | None:
        """The one file, which may be a zip, or else the folder of them all."""
        saved = self.each(field)
        if len(saved) > 1 and any(path.suffix.lower() == ".zip" for path in saved):
            raise FieldError(field, f"give the {field} as one zip or as loose files, and not as both")
        return saved[0].parent if len(saved) > 1 else next(iter(saved), None)

    def each(self, field: str) -> list[Path]:
        sent = [each for each in self._form.data.getlist(field) if isinstance(each, UploadFile) and each.filename]
        return [self._copy(each, self.folder / field) for each in sent]

    def warn(self, warning: str) -> None:
        self.warnings.append(self.without_folder(warning))
        if isinstance(warning, PoorFit) and self._form.text("ask_first"):
            raise UnconfirmedError(self.warnings[-1])

    def field_of(self, message: str) -> str | None:
        """The field of the uploaded file that a message is about, which it names first."""
        subject = message.removeprefix(f"{self.folder}/")
        for file in self.folder.glob("*/*"):
            if file.parent.name in self._form.data and subject.startswith((f"{file.parent.name}/", file.name)):
                return file.parent.name
        return None

    def without_folder(self, message: str) -> str:
        for inner in (*(f"{field}/" for field in self._form.data), ""):
            message = message.replace(f"{self.folder}/{inner}", "")
        return message

    def _copy(self, upload: UploadFile, folder: Path) -> Path:
        name = str(upload.filename).replace("\\", "/").rpartition("/")[2]
        try:
            folder.mkdir(exist_ok=True)
            with (folder / name).open("xb") as file:
                shutil.copyfileobj(upload.file, file)
        except FileExistsError as error:
            raise FieldError(
                folder.name, f'the file "{name[:200]}" could not be taken: another has that name'
            ) from error
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "its name cannot be used"
            raise FieldError(folder.name, f'the file "{name[:200]}" could not be taken: {cause}') from error
        return folder / name


@contextmanager
def uploads_of(form: Form) -> Iterator[Uploads]:
    with tempfile.TemporaryDirectory(prefix="hardbank-upload-") as folder:
        uploads = Uploads(form, Path(folder))
        try:
            yield uploads
        except HardbankError as error:
            message = uploads.without_folder(str(error))
            if isinstance(error, InvalidInputError) and (field := uploads.field_of(str(error))):
                raise FieldError(field, message) from error
            error.args = (message,)
            raise
