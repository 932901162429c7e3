"""Anthropic's Message Batches. What it takes and gives is checked against its SDK's types."""

import json
import re
import uuid
from collections import Counter
from datetime import UTC, datetime

from tests.support.agent import Raw
from tests.support.batches.server import BatchServer, checked, jsonl
from tests.support.model_server import error


class AnthropicBatchServer(BatchServer):
    @property
    def holds_nothing(self):
        return all(job.deleted or job.state == "refused" for job in self.jobs)

    def routes(self):
        return [
            ("POST /v1/messages/batches", "create", self._create),
            ("GET /v1/messages/batches", "check", self._list),
            ("GET /v1/messages/batches/(.+)/results", "results", self._results),
            ("GET /v1/messages/batches/(.+)", "status", self._get),
            ("POST /v1/messages/batches/(.+)/cancel", "cancel", self._cancel),
            ("DELETE /v1/messages/batches/(.+)", "delete", self._delete),
        ]

    def describe(self, job):
        from anthropic.types.messages import MessageBatch

        ended, created = job.state != "running", datetime.fromtimestamp(job.created, UTC).isoformat()
        counts = Counter(dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0))
        counts.update(self._result(job, name)["type"] if ended else "processing" for name in job.lines)
        document = {
            "id": job.name,
            "type": "message_batch",
            "created_at": created,
            "expires_at": created,
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts,
            "results_url": f"{self.url}/v1/messages/batches/{job.name}/results" if ended else None,
        }
        return checked(MessageBatch, document)

    def _create(self, asked):
        from anthropic.types.messages.batch_create_params import Request

        assert asked.headers["anthropic-version"]
        (requests,) = json.loads(asked.body).values()
        for each in requests:  # The model server checks the parameters.
            assert each.keys() == Request.__annotations__.keys()
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", each["custom_id"])
            assert not each["params"].get("stream")
        lines = [(each["custom_id"], each["params"]) for each in requests]
        job = self._start(asked, f"msgbatch_{uuid.uuid4().hex}", lines, "/v1/messages")
        job.deleted = job.state == "refused"
        return error(429, "Queue limit reached", headers={"Retry-After": 0}) if job.deleted else self.describe(job)

    def _list(self, asked):
        jobs, more = self._page(asked.query.get("after_id"))
        return {"data": [self.describe(job) for job in jobs], "has_more": more, "last_id": jobs and jobs[-1].name}

    def _result(self, job, name):
        status, body = job.results.get(name, (None, None))
        if status is None:
            return {"type": "expired" if job.state == "expired" else "canceled"}
        if status == 200:
            return {"type": "succeeded", "message": body}
        kind = "invalid_request_error" if status == 400 else "api_error"
        failure = {"type": "error", "error": {"type": kind, "message": body["error"]["message"]}}
        return {"type": "errored", "error": failure}

    def _results(self, asked, name):
        from anthropic.types.messages import MessageBatchIndividualResponse as Line

        job = self._job(name)
        return Raw(body=jsonl(checked(Line, {"custom_id": n, "result": self._result(job, n)}) for n in job.lines))

    def _delete(self, asked, name):
        if (job := self._job(name)) is None:
            return error(404)
        if job.state == "running":
            return error(400, "A batch can be deleted only once it has ended")
        job.deleted = True
        return {"id": name, "type": "message_batch_deleted"}
