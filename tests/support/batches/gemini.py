"""Gemini's batches, from a file. What it takes and gives is checked against its SDK's types."""

import json
import re
import uuid

from tests.support.agent import Raw
from tests.support.batches.server import BatchServer, jsonl
from tests.support.model_server import error


class GeminiBatchServer(BatchServer):
    @property
    def holds_nothing(self):
        return not self.files and all(job.deleted for job in self.jobs)

    def routes(self):
        return [
            ("POST /upload/v1beta/files", "upload", self._upload),
            ("DELETE /v1beta/(files/.+)", "delete_file", self._delete_file),
            ("POST /v1beta/(models/.+):batchGenerateContent", "create", self._create),
            ("GET /v1beta/batches", "check", self._list),
            ("GET /v1beta/(batches/.+)", "status", self._get),
            ("POST /v1beta/(batches/.+):cancel", "cancel", self._cancel),
            ("DELETE /v1beta/(batches/.+)", "delete", self._delete),
            ("GET /v1beta/(files/.+):download", "redirect", self._redirect),
            ("GET /download/v1beta/files/batch-(.+):download", "results", self._results),
        ]

    def describe(self, job):
        from google.genai import batches, types

        state = {"running": "RUNNING", "done": "SUCCEEDED"}.get(job.state, job.state.upper())
        batch = {"displayName": job.label, "state": f"BATCH_STATE_{state}"}
        batch["batchStats"] = {"requestCount": str(len(job.lines)), "successfulRequestCount": str(len(job.results))}
        if job.state != "running" and job.results:
            batch["output"] = {"responsesFile": job.name.replace("batches/", "files/batch-")}
        operation = {"name": job.name, "metadata": batch}
        read = types.BatchJob.model_validate(batches._BatchJob_from_mldev(operation))
        assert (read.display_name, read.done) == (job.label, job.state != "running")
        assert bool(read.dest and read.dest.file_name) == ("output" in batch)
        return operation

    def _upload(self, asked):
        from google.genai import types

        command = asked.headers["x-goog-upload-command"]
        if command == "start":
            assert asked.headers["x-goog-upload-protocol"] == "resumable"
            name = types.File.model_validate(json.loads(asked.body)["file"]).name
            assert re.fullmatch(r"files/[a-z0-9][a-z0-9-]{0,38}[a-z0-9]", name)
            query = f"upload_id={name}&size={asked.headers['x-goog-upload-header-content-length']}"
            return Raw(body=b"{}", headers={"X-Goog-Upload-URL": f"{self.url}/upload/v1beta/files?{query}"})
        assert (command, asked.headers["x-goog-upload-offset"]) == ("upload, finalize", "0")
        assert len(asked.body) == int(asked.query["size"])
        self.files[name := asked.query["upload_id"]] = asked.body
        document = json.dumps({"file": {"name": name, "state": "ACTIVE"}}).encode()
        return Raw(body=document, headers={"X-Goog-Upload-Status": "final"})

    def _delete_file(self, asked, name):
        return {} if self.files.pop(name, None) else error(403, "You do not have permission, or it may not exist")

    def _create(self, asked, model):
        from google.genai import batches, types

        given = json.loads(asked.body)["batch"]
        label, file = given["displayName"], given["inputConfig"]["fileName"]
        assert given["inputConfig"] == batches._BatchJobSource_to_mldev(None, types.BatchJobSource(file_name=file))
        if file not in self.files:
            return error(400, "No such file")
        lines = [(line["key"], line["request"]) for line in map(json.loads, self.files[file].splitlines())]
        job = self._start(asked, f"batches/{uuid.uuid4().hex}", lines, f"/v1beta/{model}:generateContent", label=label)
        job.deleted = job.state == "refused"
        return error(429, "Resource exhausted", headers={"Retry-After": 0}) if job.deleted else self.describe(job)

    def _list(self, asked):
        jobs, more = self._page(asked.query.get("pageToken"))
        page = {"operations": [self.describe(job) for job in jobs], "nextPageToken": more and jobs[-1].name}
        return {name: value for name, value in page.items() if value}

    def _redirect(self, asked, name):
        return Raw(302, b"{}", {"Location": f"{self.url}/download/v1beta/{name}:download?alt=media"})

    def _results(self, asked, name):
        assert asked.query["alt"] == "media"
        lines = [
            {"key": key, "response": body}
            if status == 200
            else {"key": key, "error": {"code": 3 if status == 400 else 13, "message": body["error"]["message"]}}
            for key, (status, body) in self._job(f"batches/{name}").results.items()
        ]
        return Raw(body=jsonl(lines))

    def _delete(self, asked, name):
        if job := self._job(name):
            job.deleted = True
        return {} if job else error(404)
