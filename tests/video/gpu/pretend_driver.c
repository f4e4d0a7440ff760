/* Enough of libcuda and libnvcuvid for FFmpeg's hardware path to run. Memory is the host's, and every picture is grey. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PITCH = 1024, ROWS = 512, GREY = 100 };

/* What the test reads. */
int contexts_made, contexts_ended, decoders_open, pictures_decoded;

static char torchs_context, surface[PITCH * ROWS];

struct side { size_t x, y; int type; char *host, *device; void *array; size_t pitch; };
struct copy { struct side from, to; size_t width, height; };
struct capabilities {
    int asked[6];
    unsigned char supported, engines;
    unsigned short formats;
    unsigned widest, tallest, most_blocks;
};

int cuCtxGetCurrent(void **context) { *context = &torchs_context; return 0; }
int cuCtxCreate_v2(void) { return ++contexts_made, 0; }
int cuDevicePrimaryCtxRetain(void) { return ++contexts_made, 0; }
int cuCtxDestroy_v2(void) { return ++contexts_ended, 0; }
int cuDevicePrimaryCtxRelease(void) { return ++contexts_ended, 0; }
int cuDeviceGetAttribute(int *value) { *value = 256; return 0; }
int cuMemAlloc_v2(void **memory, size_t size) { return !(*memory = malloc(size)); }
int cuMemFree_v2(void *memory) { free(memory); return 0; }

int cuMemcpy2DAsync_v2(struct copy *copy) {
    for (size_t row = 0; row < copy->height; row++)
        memcpy(copy->to.device + row * copy->to.pitch, copy->from.device + row * copy->from.pitch, copy->width);
    return 0;
}

int cuvidGetDecoderCaps(struct capabilities *can) {
    can->supported = 1, can->formats = 0xFFFF, can->widest = can->tallest = can->most_blocks = 4096;
    return 0;
}

int cuvidCreateDecoder(void **decoder) { *decoder = surface; return ++decoders_open, 0; }
int cuvidDestroyDecoder(void) { return --decoders_open, 0; }
int cuvidDecodePicture(void) { return ++pictures_decoded, 0; }

int cuvidMapVideoFrame64(void *decoder, int number, void **memory, unsigned *pitch) {
    *memory = memset(surface, GREY, sizeof surface), *pitch = PITCH;
    return 0;
}
