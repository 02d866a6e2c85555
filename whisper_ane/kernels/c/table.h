/* Compiles every kernel for the instruction set that includes this file. */
#include "vector.h"

#include "packed_window.h"
#include "audio_attention.h"
#include "text_attention.h"
#include "arranged.h"
#include "linear.h"
#include "rows.h"
#include "screen.h"
#include "choose.h"
#include "sequences.h"
#include "merge.h"
#include "spectrum.h"

/* Defines run_NAME, which passes a call's arguments on to the kernel NAME. */
#define ADAPT(name, ...)                                                                           \
    static const char *run_##name(call *c, const argument *args) { return name(c, __VA_ARGS__); }
#define BUFFER(i) args[i].buffer
#define LIST(i) args[i].list
#define INT(i) (int)args[i].number
#define FLOAT(i) (float)args[i].number
#define SHAPE(i) make_window_shape(INT(i), INT(i + 1), INT(i + 2))
#define VOCABULARY(i)                                                                              \
    (vocabulary_buffers) {                                                                         \
        BUFFER(i), INT(i + 1), INT(i + 2), BUFFER(i + 3), BUFFER(i + 4), BUFFER(i + 5)             \
    }

ADAPT(linear, BUFFER(0), BUFFER(1), LIST(2), INT(3), INT(4), BUFFER(5), BUFFER(6), BUFFER(7),
      INT(8), INT(9), INT(10))
ADAPT(arrange, BUFFER(0), BUFFER(1), INT(2))
ADAPT(layer_norm, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3))
ADAPT(embed, BUFFER(0), BUFFER(1), INT(2), INT(3), BUFFER(4), BUFFER(5), BUFFER(6))
ADAPT(to_q8_0, BUFFER(0), BUFFER(1), INT(2))
ADAPT(round_to_half, BUFFER(0))
ADAPT(pack_window, BUFFER(0), BUFFER(1), BUFFER(2), SHAPE(3), INT(6), INT(7), BUFFER(8))
ADAPT(update_window, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), BUFFER(4), SHAPE(5), INT(8),
      BUFFER(9))
ADAPT(attend_audio, BUFFER(0), BUFFER(1), LIST(2), BUFFER(3), INT(4), INT(5))
ADAPT(add_attention, BUFFER(0), BUFFER(1), BUFFER(2), INT(3), INT(4), INT(5), BUFFER(6), INT(7))
ADAPT(attend_text, BUFFER(0), BUFFER(1), BUFFER(2), LIST(3), BUFFER(4), INT(5), INT(6))
ADAPT(build_screen, VOCABULARY(0))
ADAPT(choose, VOCABULARY(0), BUFFER(6), BUFFER(7), BUFFER(8), BUFFER(9), BUFFER(10), INT(11),
      INT(12), FLOAT(13), BUFFER(14))
ADAPT(lstm, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3))
ADAPT(merge_frames, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), FLOAT(4), INT(5), INT(6))
ADAPT(dtw, BUFFER(0), BUFFER(1))
ADAPT(power_spectra, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3))

const kernel KERNELS[] = {
    {"linear", "wrlnnrrrnnn", run_linear},
    {"arrange", "wrn", run_arrange},
    {"layer_norm", "wrrr", run_layer_norm},
    {"embed", "wrnnrrr", run_embed},
    {"to_q8_0", "wrn", run_to_q8_0},
    {"round_to_half", "w", run_round_to_half},
    {"pack_window", "wrrnnnnnr", run_pack_window},
    {"update_window", "wrrrrnnnnr", run_update_window},
    {"attend_audio", "wrlrnn", run_attend_audio},
    {"add_attention", "wrrnnnrn", run_add_attention},
    {"attend_text", "wrwlrnn", run_attend_text},
    {"build_screen", "rnnwwr", run_build_screen},
    {"choose", "rnnrrrwwrrrnnnr", run_choose},
    {"lstm", "wrrw", run_lstm},
    {"merge_frames", "wwrrnnn", run_merge_frames},
    {"dtw", "wr", run_dtw},
    {"power_spectra", "wrrr", run_power_spectra},
    {0},
};
