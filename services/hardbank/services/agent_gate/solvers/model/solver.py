"""The solver that asks a provider's model: as an agent that explores the video, or in one call."""

from hardbank.services.agent_gate.solvers.base import CallError, Job, Solver, refuse_images, require_material
from hardbank.services.agent_gate.solvers.model import agent, checker, one_call, whole_video
from hardbank.services.agent_gate.solvers.model.attempt_context import AttemptContext, step_key
from hardbank.services.agent_gate.solvers.model.skills import Skills
from hardbank.shared.calls.spending import foreseen
from hardbank.shared.errors import CallFailedError
from hardbank.shared.models.errors import ModelError
from hardbank.shared.models.footage import MaterialCache
from hardbank.shared.models.images import for_model, most_images
from hardbank.shared.models.metered import Model
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.types import Image, Rehearsal
from hardbank.shared.models.uploads import Uploads
from hardbank.v1.model_pb2 import Forecast, Preflight
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt

# Raise one with any change to what the model is sent, other than in the prompt files. With the second, raise both.
_AGENT_VERSION = 3  # Also of a single call whose text is too long, so that search chooses its lines.
_ONE_CALL_VERSION = 1
_CHECKER_VERSION = 4  # Of its check of a question about a video.
_CHECKER_EXPLORES_SINCE = 4  # Before it, a checker had the versions of a solver.
_COVERED = {"mode", "actions", "skill_mode", "frames", "frame_side", "context_tokens"}
_LIKELY_STEPS = 5
_LIKELY_OUTPUT_TOKENS = 60
_TRIES = 2


class ModelSolver(Solver):
    stores_its_calls = True
    takes_passage = True

    def __init__(
        self,
        model: Model,
        material_cache: MaterialCache,
        uploads: Uploads,
        max_steps: int,
        search: dict[str, str],
        *,
        as_checker: bool,
    ) -> None:
        self._model = model
        self._material_cache = material_cache
        self._uploads = uploads
        self._prompts = Prompts("solver", model.profile.prompts)
        self._skills = Skills(self._prompts)
        settings = model.profile.model_dump(include=_COVERED) | whole_video.settings(model)
        single, self.info = (
            model.describe(self._prompts, range(1, version + 1), max_steps=max_steps, **settings, **more)
            for version, more in ((_ONE_CALL_VERSION, {}), (_AGENT_VERSION, search))
        )
        # Verdicts hold for `info`, which covers search in every mode. Attempts that search had no part in outlast it.
        self._single_fingerprint, self._excerpt_fingerprint = single.fingerprint, self.info.fingerprint
        if as_checker:  # Its own settings are part of the version, so that fingerprints from before them are known.
            own = model.profile.model_dump(include={"checker_steps", "survey_seconds"})
            numbers = range(_CHECKER_EXPLORES_SINCE, _CHECKER_VERSION + 1)
            versions = [*range(1, _CHECKER_EXPLORES_SINCE), *({"version": each, **own} for each in numbers)]
            self.info = model.describe(self._prompts, versions, max_steps=max_steps, **settings, **search)
        self.sees_task_type = model.profile.mode == "agent" and model.profile.skill_mode == "auto"

    async def preflight(self, request: Preflight) -> None:
        profile = self._model.profile
        explores, tokens = request.has_materials and profile.mode == "agent", profile.context_tokens
        rehearsal = agent.rehearsal(tokens) if explores else Rehearsal(context_tokens=tokens * request.has_materials)
        images, tools = most_images(profile, request), explores and profile.actions != "json"
        await self._model.preflight(request, self.info, images=images, tools=tools, rehearsal=rehearsal)
        self.info.native_tools |= profile.actions == "tools"

    async def fingerprint_for(self, request: AnswerRequest, job: Job) -> str:
        if self._is_agent(request) or _checks_a_video(request):
            return self.info.fingerprint
        if request.video_id and request.material_id and request.view == "full":
            context = await self._context(request, job)
            context.images = [Image(b"")] * len(request.images)
            if one_call.needs_search(context):
                return self._excerpt_fingerprint
        return self._single_fingerprint

    def starts_with_material(self, request: AnswerRequest) -> bool:
        return request.view == "full" and not self._is_agent(request)

    def left_out(self) -> frozenset[str]:
        return self._model.client.provider.left_out

    def first_call_key(self, request: AnswerRequest) -> str:
        return step_key(request, 1)

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        require_material(request, job)
        profile = self._model.profile
        if not profile.sees_frames:
            refuse_images(job, "its profile has frames: 0, which means a model with no vision")
        try:
            context = await self._context(request, job)
            in_view = context.frames * self._most_steps(request)
            context.images = await for_model(request.images, profile.spec, in_view)
            context.require_something_to_show()
            if request.view == "evidence":
                attempt = await checker.check(context)
            elif self._is_agent(request):
                context.go_direct()
                attempt = await agent.answer(context, self._skills)
            else:
                attempt = await one_call.answer(context)
        except (ModelError, CallFailedError) as error:
            raise CallError(str(error), transient=False) from error  # The model client has done the retrying.
        attempt.usage.CopyFrom(context.usage)
        attempt.batched = context.batched
        return attempt

    async def forecast(self, request: AnswerRequest, job: Job) -> Forecast:
        if request.video_id and not request.material_id:
            return Forecast()
        context = await self._context(request, job)
        context.images = [Image(b"")] * len(request.images)
        if explores := self._is_agent(request):
            steps = min(_LIKELY_STEPS, request.max_steps)
            tokens = agent.likely_tokens(context, self._skills, steps)
        elif _checks_a_video(request):
            steps, tokens, explores = await checker.likely(context)
        else:
            steps, tokens = 1, one_call.likely_tokens(context)
        most = self._most_steps(request) if explores else 1
        batch = job.account.limits.batch and not (explores or context.shows_video)
        likely = foreseen(self._model.profile, steps, tokens, steps * _LIKELY_OUTPUT_TOKENS, batch=batch)
        return Forecast(likely=likely, most_calls=most * _TRIES)

    def _most_steps(self, request: AnswerRequest) -> int:
        if _checks_a_video(request) and self._model.profile.mode != "one_call":
            return self._model.profile.checker_steps
        return request.max_steps if self._is_agent(request) else 1

    def _is_agent(self, request: AnswerRequest) -> bool:
        return bool(request.video_id) and request.view == "full" and self._model.profile.mode == "agent"

    async def _context(self, request: AnswerRequest, job: Job) -> AttemptContext:
        clip = request.clip if request.HasField("clip") else None
        footage = await self._material_cache.open(request.material_id, clip) if request.video_id else None
        return AttemptContext(self._model, self._prompts, job, request, footage, self._uploads, replaying=job.begun)


def _checks_a_video(request: AnswerRequest) -> bool:
    return request.view == "evidence" and bool(request.video_id)
