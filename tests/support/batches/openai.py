"""OpenAI's files and batches. What it takes and gives is checked against its SDK's types."""

import email.parser
import json
import time
import uuid

from tests.support.agent import Raw
from tests.support.batches.server import PAGE, BatchServer, adapter, checked, jsonl
from tests.support.model_server import error


class OpenAIBatchServer(BatchServer):
    def routes(self):
        return [
            ("POST /files", "upload", self._upload),
            ("GET /files", "check", self._list_files),
            ("GET /files/(.+)/content", "results", lambda asked, name: Raw(body=self.files[name][1])),
            ("DELETE /files/(.+)", "delete", self._delete),
            ("POST /batches", "create", self._create),
            ("GET /batches", "check", self._list),
            ("GET /batches/(.+)", "status", self._get),
            ("POST /batches/(.+)/cancel", "cancel", self._cancel),
        ]

    def describe(self, job):
        from openai.types import Batch

        status = {"running": "in_progress", "done": "completed", "refused": "failed"}.get(job.state, job.state)
        too_many = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached for scripted."}
        good = sum(code == 200 for code, _ in job.results.values())
        document = {
            "id": job.name,
            "object": "batch",
            "completion_window": "24h",
            "created_at": int(job.created),
            "endpoint": job.path,
            "input_file_id": job.file,
            "status": status,
            "metadata": job.label or None,
            "errors": {"data": [too_many]} if job.state == "refused" else None,
            "request_counts": {"total": len(job.lines), "completed": good, "failed": len(job.results) - good},
        }
        ended = job.state not in ("running", "refused")
        held = {"output": good, "error": len(job.lines) - good}
        return checked(Batch, document | {f"{k}_file_id": f"{k}-{job.name}" for k in held if ended and held[k]})

    def _upload(self, asked):
        form = email.parser.BytesParser().parsebytes(
            f"Content-Type: {asked.headers['content-type']}\r\n\r\n".encode() + asked.body
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        assert parts["purpose"].get_payload() == "batch"
        assert parts["file"].get_filename().endswith(".jsonl")
        self.files[name := f"file-{uuid.uuid4().hex}"] = (
            parts["file"].get_filename(),
            parts["file"].get_payload(decode=True),
        )
        return self._file(name)

    def _file(self, name):
        from openai.types import FileObject

        filename, content = self.files[name]
        fields = {"object": "file", "purpose": "batch", "status": "processed", "created_at": int(time.time())}
        return checked(FileObject, {"id": name, "filename": filename, "bytes": len(content), **fields})

    def _list_files(self, asked):
        names = [name for name in reversed(self.files) if name.startswith("file-")]
        names = names[names.index(after) + 1 :] if (after := asked.query.get("after")) else names
        return {"object": "list", "data": [self._file(name) for name in names[:PAGE]], "has_more": len(names) > PAGE}

    def _delete(self, asked, name):
        return {"id": name, "object": "file", "deleted": True} if self.files.pop(name, None) else error(404)

    def _create(self, asked):
        from openai.types import BatchCreateParams

        given = adapter(BatchCreateParams).validate_json(asked.body, extra="forbid")
        if given["input_file_id"] not in self.files:
            return error(400, "No such file")
        lines = [json.loads(line) for line in self.files[given["input_file_id"]][1].splitlines()]
        for line in lines:
            assert (line.keys(), line["method"]) == ({"custom_id", "method", "url", "body"}, "POST")
            assert (line["url"], line["body"]["model"]) == (given["endpoint"], lines[0]["body"]["model"])
            assert not line["body"].get("stream")
        requests, path = [(line["custom_id"], line["body"]) for line in lines], given["endpoint"].removeprefix("/v1")
        known = {"label": given.get("metadata"), "file": given["input_file_id"]}
        return self.describe(self._start(asked, f"batch_{uuid.uuid4().hex}", requests, path, **known))

    def _list(self, asked):
        jobs, more = self._page(asked.query.get("after"))
        return {"object": "list", "data": [self.describe(job) for job in jobs], "has_more": more}

    def end(self, job, state):
        job.state, lines = state, {"output": [], "error": []}
        for name in job.lines:
            status, body = job.results.get(name, (None, None))
            unmade = None if status else {"code": f"batch_{state}", "message": "This request was not executed."}
            line = {"custom_id": name, "response": status and {"status_code": status, "body": body}, "error": unmade}
            lines["output" if status == 200 else "error"].append(line)
        self.files |= {f"{kind}-{job.name}": ("out.jsonl", jsonl(each)) for kind, each in lines.items() if each}
