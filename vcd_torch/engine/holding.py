"""Both ends of the actor that holds one node's share of a library for the workers on all nodes.

A question is JSON and an answer is safetensors. A holder knows only its share, so Ray can start it again anywhere.
"""

import json
import pkgutil
from collections.abc import Callable, Sequence
from functools import lru_cache

import safetensors.torch
from torch import Tensor

from vcd_torch.devices import CPU
from vcd_torch.engine.threads import set_up_thread
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import ShardFile
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.postings import Cells, Nearby, Within
from vcd_torch.index.remote_shard import Address
from vcd_torch.index.shard import ROW, Shard, Tensors, find_postings

# Tensors of single videos that a worker keeps: those of the references that its batches are looking at.
_MOST_KEPT = 256


class Share:
    def __init__(self, files: Sequence[tuple[FolderStore, ShardFile]]) -> None:
        self._shards = {file.name: store.load(file) for store, file in files}

    def answer(self, question: str, keys: bytes) -> bytes:
        set_up_thread(CPU)
        match json.loads(question):
            case ["part", address, name, slot]:
                return _packed({"": self._shard(*address).part(name, slot)})
            case ["keep", address, slots]:
                return _packed(self._shard(*address).keep(slots).tensors)
            case [kind, addresses, cell_bits, limit, distance, most]:
                accept = Within(pkgutil.resolve_name(distance), most)
                lookup = (Cells if kind == "Cells" else Nearby)(
                    safetensors.torch.load(keys)[""], cell_bits, limit, accept
                )
                shards = (self._shard(*address) for address in addresses)
                found = (find_postings(shard.postings(CPU), shard.offsets(ROW), lookup.find) for shard in shards)
                return _packed({f"{at} {name}": own for at, hits in enumerate(found) for name, own in hits.items()})
        raise ValueError(question)

    def _shard(self, name: str, section: str | None) -> Shard:
        shard = self._shards[name] if section is None else self._shards[name].section(section)
        assert shard
        return shard


class RayHolder:
    """For a worker that is an actor itself."""

    def __init__(self, name: str) -> None:
        import ray

        self._actor, self._get = ray.get_actor(name), ray.get
        self._part = lru_cache(_MOST_KEPT)(lambda *what: self._ask(["part", *what])()[""])

    def look_up(self, shards: Sequence[Address], lookup: Nearby | Cells) -> Callable[[], list[Tensors]]:
        accept = lookup.accept
        assert isinstance(accept, Within)
        distance = f"{accept.distance.__module__}:{accept.distance.__name__}"
        question = [type(lookup).__name__, shards, lookup.cell_bits, lookup.limit, distance, accept.most]
        answer = self._ask(question, _packed({"": lookup.keys}))

        def by_shard() -> list[Tensors]:
            found: list[Tensors] = [{} for _ in shards]
            for label, column in answer().items():
                at, name = label.split(" ")
                found[int(at)][name] = column
            return found

        return by_shard

    def part(self, shard: Address, name: str, slot: int) -> Tensor:
        return self._part(shard, name, slot)

    def keep(self, shard: Address, slots: Sequence[int]) -> Tensors:
        return self._ask(["keep", shard, slots])()

    def _ask(self, question: object, keys: bytes = b"") -> Callable[[], Tensors]:
        asked = self._actor.ask.remote(json.dumps(question), keys)

        def answer() -> Tensors:
            if isinstance(content := self._get(asked), str):
                raise VcdError(content)
            return safetensors.torch.load(content)

        return answer


def _packed(tensors: Tensors) -> bytes:
    return safetensors.torch.save({name: own.cpu().clone() for name, own in tensors.items()})  # it refuses views
