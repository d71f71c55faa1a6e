"""One run of a job: search, refit and test, saved as it goes."""

import os
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hpsvm.cluster import rendezvous
from hpsvm.cluster.executor import Executor
from hpsvm.data.inputs import Inputs, TestSet
from hpsvm.engine.advice import CONSTANT_LABELS, model_warnings, search_warnings
from hpsvm.engine.coordinator import Coordinator
from hpsvm.engine.dispatch import Dispatcher, Progress
from hpsvm.engine.memory import MemoryBudget
from hpsvm.engine.streaming import Stream, prediction_flops
from hpsvm.engine.timeline import Timeline
from hpsvm.engine.trials import params_of
from hpsvm.errors import Interrupted, RunError
from hpsvm.fitted import Predictor
from hpsvm.formats.overwrites import check_not_inputs
from hpsvm.job.file import input_files
from hpsvm.job.job import Job
from hpsvm.matrix import values_per_row
from hpsvm.search import Strategy
from hpsvm.store.checkpoints import CheckpointFolder
from hpsvm.store.claim import Claim
from hpsvm.store.results import Results, serialise
from hpsvm.summary import Figures, Summary
from hpsvm.workflows import evaluation
from hpsvm.workflows.backends import Host
from hpsvm.workflows.observer import Observer
from hpsvm.workflows.resume import starting_point
from hpsvm.workflows.summary import findings, outline, with_model

_SAVE_SECONDS, _REPORT_SECONDS = float(os.environ.get("HPSVM_SAVE_SECONDS", 2)), 0.2


class _OutOfTime(Exception):
    """The search must end now for the refit to end in time."""


class Run:
    def __init__(
        self,
        job: Job,
        inputs: Inputs,
        strategy: Strategy,
        results: Results,
        claim: Claim,
        observer: Observer,
    ) -> None:
        self.job, self.inputs, self.strategy = job, inputs, strategy
        self.results, self.claim, self.observer = results, claim, observer
        self.earlier = results.summary  # Of the run that this one carries on.
        self.earlier_seconds = self.earlier["seconds"] if self.earlier else {}
        self.phase, self.phase_started = "search", time.monotonic()
        self.seconds = dict.fromkeys(("search", "refit", "test"), 0.0)
        self.warnings = [*inputs.warnings, *inputs.caveats, *results.provenance.warnings]
        self.tested = 0
        self.test: Figures | None = None
        self.views: evaluation.Views = {}
        self.search_finished = False
        self.saved = self.reported = -np.inf
        self.checkpoints = CheckpointFolder(job.out, observer.notice)

    def execute(self, executor: Executor, budget: MemoryBudget) -> Summary:
        self.dispatcher = Dispatcher(executor, self._tick, self.checkpoints)
        results = self.results
        self.dispatcher.timeline = Timeline(results.views)
        self.dispatcher.origin = self.observer.started - self.earlier_seconds.get("total", 0)
        state = results.trials, results.earlier, results.pending
        self.coordinator = Coordinator(self.inputs.problem, self.dispatcher, budget, *state)
        self.phase_started = time.monotonic()
        self.observer.begin(self._summary("running"), self._progress_made)
        # A first save shows at once that the file can be written. An old file needs none.
        self.saved = time.monotonic()
        if not self.earlier:
            self._save("running")
        try:
            self._search()
            self._refit()
            self._test()
        except (Interrupted, KeyboardInterrupt):
            self._save("interrupted")
            raise
        except Exception:
            with suppress(RunError):
                self._save("interrupted")
            raise
        if self.search_finished:
            results.pending.clear()
        summary = self._save("complete")
        if self.search_finished:
            self.checkpoints.clear()
        return summary

    def _progress_made(self) -> bool:
        teams = self.dispatcher.teams
        return bool(self.dispatcher.usage.tasks or (teams and teams.checkpoints_saved))

    def _enter(self, phase: str) -> None:
        now = time.monotonic()
        self.seconds[self.phase] += now - self.phase_started
        self.phase, self.phase_started = phase, now

    def _search(self) -> None:
        try:
            self.coordinator.search(self.strategy.start())
            self.search_finished = True
        except _OutOfTime:
            self._save("running")
            self.dispatcher.executor.abort()
            self.warnings.append("max_time ended the search early; run it again to carry on")
        self._enter("refit")

    def _refit(self) -> None:
        results, trials = self.results, self.results.trials
        best = self.coordinator.best()
        unasked = results.earlier.scores()[list(results.earlier.index.values())]
        if (
            self.search_finished
            and (trials.sign * unasked < trials.sign * trials.scores()[best]).any()
        ):
            self.warnings.append(
                "an earlier run's refinement scored better; its trials are in /spare"
            )
        params = params_of(trials.points[best])
        if not results.predictor or results.fitted_params != params:
            model, inputs = self.coordinator.fit(trials.points[best]), self.inputs
            results.predictor = Predictor(model, inputs.scaling, inputs.schema, inputs.recipe)
            results.fitted_params = params
        model = results.predictor.model
        if not self.job.probability:
            model = replace(model, sigmoids=None, factors=None, rule_scores=None)
        elif model.factors is None:
            model = self.coordinator.calibrated(model, trials.points[best])
        results.predictor = replace(results.predictor, model=model)
        self.warnings += search_warnings(self.inputs.problem, self.strategy, trials, best, model)
        self.warnings += model_warnings(self.job.family, model)
        self._enter("test")
        if self.seconds["refit"] > _SAVE_SECONDS or self.dispatcher.executor.collective:
            self._save("running")  # Sending the model to the workers may take a while, or hang.

    def _test(self) -> None:
        test, overview, predictor = self.inputs.test, self.inputs.overview, self.results.predictor
        if not predictor or not (test or overview):
            return
        if test and predictor.model.history is not None:
            try:
                self._keep(test, *evaluation.of_forecast(predictor, test))
            except RunError as error:
                self.warnings.append(str(error))
            return

        def advance(rows: int) -> None:
            self.tested += rows

        stream = Stream(self.dispatcher, predictor)
        if test:
            self._keep(test, *evaluation.of_rows(stream, test, advance))
        if overview:
            self.views |= evaluation.of_overview(stream, overview)

    def _keep(self, test: TestSet, figures: dict[str, Any], views: evaluation.Views) -> None:
        self.test, self.views = figures | {"origin": test.origin}, self.views | views
        warned = any("constant answer" in warning for warning in self.warnings)
        several = sum(each["rows"] > 0 for each in figures.get("classes", ())) > 1
        if several and figures["kappa"] < 0.01 and not warned:
            self.warnings.append(
                f"{CONSTANT_LABELS} on the test rows (kappa {figures['kappa']:.2f})"
            )

    def _tick(self) -> None:
        self.observer.check()
        now = time.monotonic()
        if now - self.saved > _SAVE_SECONDS:
            self._save("running")
        if now - self.reported > _REPORT_SECONDS:
            progress = self._progress()
            self.observer.progress(progress)
            if self.job.max_time and self.phase == "search":
                self._check_time_left(self.job.max_time - (now - self.observer.started))
            # A long table takes a while to sum up, so it is reported less often.
            self.reported = now + 50 * (time.monotonic() - now)

    def _progress(self) -> Progress:
        trials, coordinator = self.results.trials, self.coordinator
        best = trials.best()
        score = None if best is None else float(trials["fold_scores"][best].mean())
        if self.phase == "test" and self.inputs.test:
            return Progress("test", self.tested, len(self.inputs.test.y), score)
        if self.phase != "search":
            return Progress(self.phase, coordinator.share_of_fit(), 1, score)
        shares = np.minimum((~np.isnan(trials["fold_scores"])).sum(axis=1) / trials["asked"], 1)
        done = float(np.maximum(shares, trials["failed"]).sum()) + coordinator.trials_under_way()
        return Progress("search", done, max(self.strategy.expected_trials(), len(trials)), score)

    def _check_time_left(self, left: float) -> None:
        problem, coordinator, test = self.inputs.problem, self.coordinator, self.inputs.test
        if (best := self.results.trials.best()) is None:
            if left < 0:
                raise Interrupted("max_time passed before any trial was complete")
            return
        setting, C = self.job.family.setting(self.results.trials.points[best])
        tasks = self.job.family.plan_fit(problem, setting, C)
        workers = max(self.dispatcher.executor.workers, 1)
        pace = (coordinator.measured_seconds + 0.1) / (coordinator.planned_seconds + 0.1)
        refit = pace * max(tasks[0].seconds, sum(task.seconds for task in tasks) / workers)
        # New workers form the distances again, which costs as much as predicting half the rows.
        rows = (not problem.large) * len(problem.y) / 2 + (len(test.y) / workers if test else 0)
        fits = 1 + self.job.probability * len(problem.roles)
        flops = prediction_flops(len(problem.y), values_per_row(problem.X))
        if left < 0.5 + 3 * refit * fits + rows * flops / 2e10:
            raise _OutOfTime

    def _summary(self, status: str) -> Summary:
        self._enter(self.phase)
        problem, results, usage = self.inputs.problem, self.results, self.dispatcher.usage
        seconds = {**self.seconds, "total": time.monotonic() - self.observer.started}
        seconds.update(busy=usage.busy_seconds, offered=usage.worker_seconds)
        seconds = {k: v + self.earlier_seconds.get(k, 0.0) for k, v in seconds.items()}
        teams = self.dispatcher.teams
        earlier_team = self.earlier.get("largest_team", 1) if self.earlier else 1
        summary: Summary = {
            "status": status,
            **outline(self.job, problem),
            **findings(self.job.family, results.trials, status != "complete"),
            "search_finished": self.search_finished,
            "test": self.test,
            "backend": self.dispatcher.executor.name,
            "workers": max(usage.workers, self.dispatcher.executor.workers),
            "largest_team": max(teams.largest if teams else 1, earlier_team),
            "tasks": usage.tasks + (self.earlier["tasks"] if self.earlier else 0),
            "runs": 1 + (self.earlier["runs"] if self.earlier else 0),
            "busy": min(seconds["busy"] / seconds["offered"], 1) if seconds["offered"] else None,
            "seconds": seconds,
            "warnings": self.warnings,
        }
        if status == "complete" and results.predictor:
            summary["best"] = with_model(summary["best"], results.predictor.model)
        return summary

    def _save(self, status: str) -> Summary:
        self.results.summary = self._summary(status)
        self.results.views = self.views | self.dispatcher.timeline.views()
        self.claim.replace(serialise(self.results))
        self.checkpoints.prune()
        self.saved = time.monotonic()
        return self.results.summary


def run_job(job: Job, host: Host, observer: Observer, overwrite: bool) -> Summary:
    """Run a job to its end and return its summary."""
    job = job.model_copy(update={"out": job.out.resolve() if job.out.is_symlink() else job.out})
    check_not_inputs([job.out], input_files(dict(job)))
    with ExitStack() as stack:
        claim = stack.enter_context(Claim(job.out))
        rendezvous.remove_abandoned(job.out)
        notices: list[str] = []  # Held back, so that bad input gets one line and no more.
        start = starting_point(job, overwrite, notices.append)
        job, inputs, results = start.inputs.job, start.inputs, start.results
        if start.finished and results.summary:
            for message in (f"{job.out} already holds this job's results", *start.caveats):
                observer.notice(message)
            return results.summary
        if overwrite:
            CheckpointFolder(job.out, observer.notice).clear()
        need = job.family.memory_need(inputs.problem)
        executor = stack.enter_context(host.workers(job, need, observer.notice))
        if results.summary:
            notices += [f"carrying on from the work saved in {job.out}", *start.caveats]
        for message in notices:
            observer.notice(message)
        run = Run(job, inputs, start.strategy, results, claim, observer)
        return run.execute(executor, host.budget(job, executor))
