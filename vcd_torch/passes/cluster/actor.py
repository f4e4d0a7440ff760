"""What Ray Data runs on a worker. The dispatcher imports this too, so torch is imported late."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from vcd_torch.errors import VcdError
from vcd_torch.options import Runtime


class Actor:
    """Errors are replies: Ray Data is told to pass over blocks that raise, which means that their worker died."""

    def __init__(self, assignment: str, runtime: Runtime) -> None:
        from vcd_torch.passes.worker import Worker

        self._error = ""
        try:
            self._worker = Worker.assigned(assignment, runtime)
        except Exception as error:
            self._error = f"a Ray worker cannot start: {_explained(error)}"

    def __call__(self, block: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        requests = [request for batch in block["batch"] for request in json.loads(batch)]
        try:
            replies = [{"error": self._error}] if self._error else self._finish(requests)
        except Exception as error:
            replies = [{"error": f"a Ray worker failed: {_explained(error)}"}]
        return {"reply": list(map(json.dumps, replies))}

    def _finish(self, requests: Sequence[tuple[int, str]]) -> list[dict[str, Any]]:
        from vcd_torch.passes.worker import BatchTask, encode, read_input

        batch = [self._worker.submit(read_input(request)).result() for _, request in requests]
        if isinstance(task := self._worker.task, BatchTask):
            task.conclude(batch, self._worker.recipe)
        return [{"number": number, "finished": encode(done)} for (number, _), done in zip(requests, batch, strict=True)]


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, VcdError) else f"{type(error).__name__}: {error}"
