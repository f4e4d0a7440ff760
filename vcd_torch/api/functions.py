"""The jobs that need no index."""

from pathlib import Path
from typing import Unpack

from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import FiltersAndOptions, Options, resolve_both, resolve_options
from vcd_torch.errors import VcdError
from vcd_torch.results import Matches, Outcome
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import PathLike, Videos


@plain_modes()
def compare(queries: Videos, references: Videos, **options: Unpack[FiltersAndOptions]) -> Matches:
    """Find the stretches of `queries` that were copied from `references`, without keeping an index."""
    controls, setup = resolve_both(options)
    query_inputs, reference_inputs = find_videos(queries), find_videos(references)
    from vcd_torch.jobs.searching import describe_library, search_files
    from vcd_torch.methods.recipes import new_recipe
    from vcd_torch.passes.job import Job

    job, result = Job(new_recipe(setup.config), *setup), Matches()
    return search_files(job, query_inputs, describe_library(job, reference_inputs, result), result, controls)


@plain_modes()
def train(videos: Videos, output: PathLike, **options: Unpack[Options]) -> Outcome:
    """Learn a codebook from videos and write it to `output`, a safetensors file."""
    setup = resolve_options(**options)
    inputs, output = find_videos(videos), Path(output)
    if output.suffix != ".safetensors" or not output.parent.is_dir():
        raise VcdError(f"cannot write the codebook {output}: give a name ending in .safetensors, in an existing folder")
    from vcd_torch.jobs.training import train_codebook

    return train_codebook(inputs, output, *setup)
