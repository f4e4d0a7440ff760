"""Reads files through FFmpeg's real hardware path, and prints what came of it. Run by `test_pretend_driver.py`."""

import ctypes
import gc
import json
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from vcd_torch.video.frames import View
from vcd_torch.video.gpu import nvdec
from vcd_torch.video.gpu.decoders import read_on_gpu

DEVICE = torch.device("cuda", 3)
DLPACK_CPU, DLPACK_CUDA = 1, 2


def from_host(capsule):
    """The pretend driver's memory is the host's, so that is where torch must look."""
    address_in = ctypes.pythonapi.PyCapsule_GetPointer
    address_in.restype, address_in.argtypes = ctypes.c_void_p, (ctypes.py_object, ctypes.c_char_p)
    place = (ctypes.c_int * 2).from_address(address_in(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p))
    assert list(place) == [DLPACK_CUDA, DEVICE.index]
    place[:] = DLPACK_CPU, 0
    return torch.from_dlpack(capsule)


def read(path):
    (chunk,) = read_on_gpu(Path(path), {"only": View(5, 96 * 54)}, ["nvdec"], DEVICE, lambda: None)
    pictures = chunk.frames["only"]
    return {"size": [chunk.width, chunk.height], "pictures": len(pictures), "greys": pictures.unique().tolist()}


if __name__ == "__main__":
    driver = ctypes.CDLL("libcuda.so.1")
    nvdec.check_driver()
    with patch("torch.cuda.set_device"), patch("torch.cuda.current_stream"):
        nvdec.from_dlpack = from_host
        videos = list(map(read, sys.argv[1:]))
    gc.collect()
    counters = ("contexts_made", "contexts_ended", "decoders_open", "pictures_decoded")
    print(json.dumps({"videos": videos} | {name: ctypes.c_int.in_dll(driver, name).value for name in counters}))
