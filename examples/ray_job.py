"""Index originals on a Ray cluster, then find their copies as one step of a Ray Data pipeline.

    python examples/ray_job.py /shared/originals /shared/uploads /shared/library /shared/found

Run it on a node of a cluster. All nodes must see these folders.
"""

import sys

import ray

import vcd_torch
from vcd_torch.ray import FindCopies

originals, uploads, library, found = sys.argv[1:]
ray.init("auto")

vcd_torch.Index(library, ray="auto").add(originals)

videos = ray.data.read_binary_files(uploads, include_paths=True)
# On GPUs, add num_gpus=1.
matches = videos.map_batches(FindCopies, fn_constructor_args=[library], batch_size=8, num_cpus=1)
matches.write_parquet(found)
