"""Joins indexes that were built apart."""

from collections.abc import Sequence

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Entry, IndexConfig
from vcd_torch.index.store import Store
from vcd_torch.results import Additions


def common_index_config(stores: Sequence[Store]) -> IndexConfig:
    """Refuses indexes whose fingerprints would not match each other."""
    first, *others = stores
    index_config = first.index_config()
    for other in others:
        if difference := _difference(own := other.index_config(), index_config):
            raise VcdError(
                f"cannot join {other} with {first}: it was built with {difference}; "
                "index its videos into the other instead"
            )
        index_config = index_config._replace(sound=index_config.sound or own.sound)
    return index_config


def merge(target: Store, sources: Sequence[Store]) -> Additions:
    """Of videos with one id the last is kept, those of `target` counting as the first."""
    contents = [part for source in sources for part in source.contents()]
    last = {entry.video.id: number for number, (_, entries) in enumerate(contents) for entry in entries.values()}
    additions = Additions()
    unheard = target.without_sound() if target.index_config().sound else set()
    for number in range(len(contents)):
        shard, entries = contents.pop(0)  # so that it leaves memory once it is copied
        new = {}
        with target.catalogue() as catalogue:
            for slot, entry in entries.items():
                if last[entry.video.id] != number:
                    continue
                brings_sound = entry.video.id in unheard and shard.has_sound(slot)
                if _is_same(entry, catalogue.entry(entry.video.id)) and not brings_sound:
                    additions.unchanged.append(entry.video.id)
                else:
                    new[slot] = entry
        if new:
            target.add_shard(shard.keep(list(new)), list(new.values()))
            additions.added += [entry.video.id for entry in new.values()]
    for source in sources:
        with source.catalogue() as catalogue:
            labels = catalogue.labels(filter(last.__contains__, (video.id for video in catalogue.videos())))
        if labels:
            with target.catalogue(write=True) as catalogue:
                catalogue.set_labels(labels)
    target.finish_compaction()
    additions.added.sort()
    additions.unchanged.sort()
    return additions


def _is_same(entry: Entry, held: Entry | None) -> bool:
    # Frames that were given in memory have no stamp, and may differ though all that is known of them agrees.
    return held is not None and held.video == entry.video and bool(entry.video.size)


def _difference(index_config: IndexConfig, wanted: IndexConfig) -> str | None:
    if index_config.method != wanted.method:
        return f"the method {index_config.method}, not {wanted.method}"
    for key in index_config.settings | wanted.settings:
        if index_config.settings.get(key) != wanted.settings.get(key):
            return f"{key} = {index_config.settings.get(key)}, not {wanted.settings.get(key)}"
    if index_config.sound and wanted.sound and index_config.sound != wanted.sound:
        return "another codebook for sound"
    return "another codebook" if index_config.codebook != wanted.codebook else None
