"""The jobs that need no index."""

from __future__ import annotations  # or help() spells out every type that a video may have

from dataclasses import replace
from typing import Unpack

from vcd_torch.api.index import Index
from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import FiltersAndOptions, Options, check_keywords, resolve_both, resolve_options
from vcd_torch.errors import VcdError
from vcd_torch.results import Matches, Outcome, Repeats
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import PathLike, Videos, user_path


@plain_modes()
def compare(queries: Videos, references: Videos, **options: Unpack[FiltersAndOptions]) -> Matches:
    """Find the stretches of `queries` that were copied from `references`, without keeping an index.

    Each side is a file, folder, pattern, URL, manifest or video in memory; a list of those; or a mapping from ids to
    videos. A video that cannot be read is left out, and listed in the result's `skipped`.

    Filters: `min_duration` in seconds, `min_coverage` from 0 to 1, and `ignore`, which takes videos such as intros.
    `exclude` takes patterns of paths, and `decisions` the file that a report saved.
    Options: `method`, `config`, `codebook`, `sound`, `device`, `decoder`, `workers`, `ray` and `progress`.
    """
    if isinstance(references, Index):
        raise VcdError("compare takes videos, not an Index; call index.search(queries)")
    match_filter, setup = resolve_both(options)
    sound = bool(setup.config.sound)
    query_inputs, reference_inputs = find_videos(queries, sound, queries=True), find_videos(references, sound)
    reference_inputs = match_filter.excluded.leave(reference_inputs)
    if any(source.is_numbered for source in query_inputs):
        reference_inputs = [
            replace(one, id=f"reference {one.id}") if one.is_numbered else one for one in reference_inputs
        ]
    from vcd_torch.engine.engine import Engine
    from vcd_torch.jobs.searching import extract_snapshot, search_files
    from vcd_torch.methods.factory import new_index_config

    engine, result = Engine(new_index_config(setup.config), *setup), Matches()
    return search_files(engine, query_inputs, extract_snapshot(engine, reference_inputs, result), result, match_filter)


@plain_modes()
def repeats(videos: Videos, **options: Unpack[FiltersAndOptions]) -> Repeats:
    """Find what is shown more than once in these recordings, within each and between them, such as adverts.

    The result's `groups` have the video, start and end of every airing. Filters and options are those of `compare`,
    and `min_duration` is the least length of a group's airings. Only pictures are compared.
    """
    match_filter, setup = resolve_both(options)
    if setup.config.sound:
        raise VcdError("repeats compares only pictures; leave out sound")
    inputs = find_videos(videos)
    from vcd_torch.engine.engine import Engine
    from vcd_torch.jobs.repeats import find_repeats
    from vcd_torch.methods.factory import new_index_config

    return find_repeats(Engine(new_index_config(setup.config), *setup), inputs, match_filter)


@plain_modes()
def train(videos: Videos, output: PathLike, **options: Unpack[Options]) -> Outcome:
    """Learn a codebook from videos and write it to `output`, a safetensors file."""
    check_keywords(options, Options)
    if options.get("sound"):
        raise VcdError("only the methods for pictures are trained; leave out sound")
    setup = resolve_options(**options)
    inputs, output = find_videos(videos), user_path(output)
    if output.suffix != ".safetensors" or not output.parent.is_dir():
        raise VcdError(f"cannot write the codebook {output}: give a name ending in .safetensors, in an existing folder")
    from vcd_torch.jobs.training import train_codebook

    return train_codebook(inputs, output, *setup)
