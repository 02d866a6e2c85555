/* out (+)= activation(norm(x) @ weights.T + bias).

   A token's result has the same bits however many tokens come with it: block sums are exact
   integers, and every path adds the blocks in the same order. */

typedef enum { NO_ACTIVATION, GELU, RELU } activation_kind;
enum { MAX_TOKENS_PER_PIECE = 300, TOKENS_PER_PREPARATION = 8 };

typedef struct {
    float *out;
    const float *x, *bias, *gain, *shift;
    const buffer *parts;
    storage kind;
    int width, tokens, tokens_per_piece, part_rows, part_panels, outputs;
    activation_kind activation;
    bool is_arranged, accumulate, has_narrow_sums;
    int8_t *bytes;
    input_block *blocks;
    float *normalized;
    uint8_t *scratch;
    size_t scratch_each;
} linear_job;

/* Applies the norm, and quantizes the inputs of q8_0 weights. */
static void prepare_inputs(const void *job, int piece, int thread) {
    const linear_job *j = job;
    const int first = piece * TOKENS_PER_PREPARATION;
    const int last = min_int(first + TOKENS_PER_PREPARATION, j->tokens);
    for (size_t t = first; t < (size_t)last; t++) {
        const float *x = j->x + t * j->width;
        if (j->kind != Q8_0) {
            layer_norm_row(j->normalized + t * j->width, x, j->gain, j->shift, j->width);
            continue;
        }
        if (j->gain) {
            float *row = (float *)(j->scratch + thread * j->scratch_each);
            layer_norm_row(row, x, j->gain, j->shift, j->width);
            x = row;
        }
        input_block *block = j->blocks + t * (j->width / BLOCK);
        int8_t *bytes = j->bytes + t * j->width;
        for (int i = 0; i < j->width; i += BLOCK)
            *block++ = j->has_narrow_sums ? quantize_for_narrow_sums(bytes + i, x + i)
                                          : quantize_inputs(bytes + i, x + i, BLOCK);
    }
}

INLINE vf activate(vf y, activation_kind activation) {
    if (activation == GELU) return gelu(y);
    if (activation == RELU) return vec_max(y, splat(0));
    return y;
}

#include "linear_panel.h"

/* `weights` are matrices of equal shape, stacked. The bias and the norm are optional. */
static const char *linear(call *c, buffer out, buffer x, buffer_list weights, storage kind,
                          int width, buffer bias, buffer norm_gain, buffer norm_bias,
                          activation_kind activation, bool accumulate, bool may_be_rough) {
    const bool is_arranged = kind == ARRANGED;
    if (is_arranged) kind = Q8_0;
    REQUIRE(valid_width(kind, width) && weights.count > 0);
    const size_t spare = is_arranged ? arranged_bytes(0, width) : 0;
    REQUIRE(weights.items[0].bytes > spare);
    const size_t stride = row_bytes(kind, width), inputs = COUNT(x, float);
    linear_job j = {.out = out.data,
                    .x = x.data,
                    .parts = weights.items,
                    .kind = kind,
                    .width = width,
                    .bias = bias.data,
                    .gain = norm_gain.data,
                    .shift = norm_bias.data,
                    .activation = activation,
                    .is_arranged = is_arranged,
                    .accumulate = accumulate};
    j.tokens = (int)(inputs / width);
    j.has_narrow_sums = HAS_NARROW_SUMS && may_be_rough;
    j.part_rows = (int)((weights.items[0].bytes - spare) / stride);
    j.part_panels = pieces_of(j.part_rows, PANEL);
    j.outputs = j.part_rows * weights.count;
    for (int i = 0; i < weights.count; i++)
        REQUIRE(j.part_rows && weights.items[i].bytes == j.part_rows * stride + spare);
    REQUIRE(!is_arranged || j.part_rows % PANEL == 0);
    REQUIRE(inputs % width == 0 && COUNT(out, float) == (size_t)j.tokens * j.outputs);
    REQUIRE(!bias.data || COUNT(bias, float) == (size_t)j.outputs);
    REQUIRE(!norm_gain.data ||
            (COUNT(norm_gain, float) == (size_t)width && norm_bias.bytes == norm_gain.bytes));
    if (!j.tokens) return NULL;

    size_t prepared = 0; /* bytes of quantized or normalized inputs */
    if (kind == Q8_0)
        prepared = inputs + inputs / BLOCK * sizeof(input_block);
    else if (j.gain)
        prepared = inputs * sizeof(float);
    prepared = round_up(prepared, 2 * LINE);
    j.scratch_each = round_up(PANEL * stride + arranged_bytes(PANEL, width), 2 * LINE);
    uint8_t *memory = scratch_memory(prepared + pool_threads(c->threads) * j.scratch_each);
    if (!memory) return OUT_OF_MEMORY;
    j.bytes = (int8_t *)memory;
    j.normalized = (float *)memory;
    if (kind == Q8_0) j.blocks = (input_block *)(memory + inputs);
    j.scratch = memory + prepared;

    expect_work(c, (double)inputs * j.outputs * (kind == Q8_0 ? 1 : 4));
    if (prepared)
        pool_run(c->threads, prepare_inputs, &j, pieces_of(j.tokens, TOKENS_PER_PREPARATION));
    const int panels = weights.count * j.part_panels;
    const int batches = pieces_of(j.tokens, MAX_TOKENS_PER_PIECE);
    j.tokens_per_piece = (int)round_up(pieces_of(j.tokens, batches), TILE);
    pool_run(c->threads, multiply_panel, &j, panels * pieces_of(j.tokens, j.tokens_per_piece));
    return NULL;
}
