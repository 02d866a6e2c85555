/* Compiles every kernel for the instruction set that includes this file. */
#include "vector.h"

#include "audio_attention.h"
#include "linear.h"
#include "rows.h"
#include "screen.h"
#include "sequences.h"
#include "text_attention.h"

#include "choose.h"

const kernel KERNELS[] = {
    {"linear", "wrlnnrrrnn", linear},
    {"layer_norm", "wrrr", layer_norm},
    {"embed", "wrnnrrr", embed},
    {"to_q8_0", "wrn", to_q8_0},
    {"round_to_half", "w", round_to_half},
    {"pack_window", "wrrnnnnn", pack_window},
    {"update_window", "wrrrrnnnn", update_window},
    {"attend_audio", "wrlrnnnw", attend_audio},
    {"attend_text", "wrwlrnn", attend_text},
    {"build_screen", "rnnwwr", build_screen},
    {"choose", "rnnrrrwwrrrrnnnr", choose},
    {"lstm", "wrrw", lstm},
    {"path_costs", "wrn", path_costs},
    {0},
};
