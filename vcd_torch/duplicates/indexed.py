"""The videos of the indexes that new ones are checked against. Their files are touched only once they are found."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from vcd_torch.index.disks import Disks
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.changes import take_stamps
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.parts import Part
from vcd_torch.sources.urls import Url

OUT_OF_REACH = "the kept file is out of reach, so the two were not compared"


class Indexed:
    def __init__(self, indexes: Snapshot | None, own: Snapshot, new: Collection[str], shown: Collection[str]) -> None:
        """`own` holds the videos with the stored ids `new`, which results call `shown`. It may be `indexes` itself."""
        self.videos: dict[str, Video] = {}
        """By an id that no new video has."""
        self.stored_ids: dict[str, str] = {}
        self.snapshot = own
        """Of both sides."""
        if indexes is None:
            return
        shards = []
        for shard, videos in indexes.shards:
            shards.append((shard, renamed := dict(videos)))
            for slot, video in videos.items():
                if indexes is own and video.id in new:
                    continue
                if video.id in new or video.id in shown:  # as where both sides number their samples from 0
                    renamed[slot] = video._replace(id=f"against {video.id}")
                self.videos[renamed[slot].id], self.stored_ids[renamed[slot].id] = renamed[slot], video.id
        if indexes is not own:
            shards += [(shard, {at: v for at, v in videos.items() if v.id in new}) for shard, videos in own.shards]
        self.snapshot = Snapshot([(shard, videos) for shard, videos in shards if videos])

    def alike_in_bytes(self, videos: Iterable[Video]) -> list[Match]:
        """A search finds nothing in a blank or very short video, which is worth an inspection all the same."""
        new = defaultdict(list)
        for video in videos:
            new[video.digest].append(video)
        old = (video for video in self.videos.values() if video.digest in new and video.digest and video.has_pictures)
        return [Match.of_whole(query, video) for video in old for query in new[video.digest]]

    def input(self, name: str) -> Input:
        video = self.videos[name]
        if not video.location or Path(video.location).is_absolute():
            return Input(name, video.location, named=True)
        if (part := Part.at(video.location)) and not part.clip:
            return Input(name, Url(video.location), named=True, size=video.size, digest=video.digest)
        return Input(name, Url(video.location), named=True)

    def within_reach(self, names: Iterable[str]) -> Mapping[str, tuple[int, int]]:
        """Those whose file is there and seems unchanged, each with the size and the time that it has now."""
        sources = {name: self.input(name) for name in names if self.videos[name].location}
        for name, source in sources.items():
            if source.digest and (part := Part.at(source.location)):  # reading it shows whether it is the same
                sources[name] = Input(part.file, part.file)
        files = {source.location: source for source in sources.values()}
        stamps, reached = take_stamps(dict.fromkeys(files.values()), Disks()), {}
        for name, source in sources.items():
            video, stamp = self.videos[name], stamps[files[source.location]]
            is_same = stamp.fits(video) or (source.is_file and stamp.digest == video.digest)
            if stamp.size and (is_same or source.location != video.location):
                reached[name] = stamp.size, stamp.modified_ns
        return reached
