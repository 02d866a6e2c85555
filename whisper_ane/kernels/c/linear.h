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
    bool accumulate, has_narrow_sums;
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

/* Transposes 16 weights of LANES rows so that each lane is a row, and needs no sum across lanes. */
INLINE void transpose_words(vi words[4], const uint8_t *w, size_t stride) {
    vi r[4];
    UNROLLED
    for (int i = 0; i < 4; i++) r[i] = offset_weights(load_rows(w + i * stride, stride));
    const vi a = zip_low(r[0], r[1]), b = zip_high(r[0], r[1]);
    const vi c = zip_low(r[2], r[3]), d = zip_high(r[2], r[3]);
    words[0] = pair_low(a, c);
    words[1] = pair_high(a, c);
    words[2] = pair_low(b, d);
    words[3] = pair_high(b, d);
}

INLINE vf activate(vf y, activation_kind activation) {
    if (activation == GELU) return gelu(y);
    if (activation == RELU) return vec_max(y, splat(0));
    return y;
}

#include "linear_step.h"
#include "linear_panel.h"

/* `weights` are matrices of equal shape, stacked. The bias and the norm are optional. */
static const char *linear(call *c, buffer out, buffer x, buffer_list weights, storage kind,
                          int width, buffer bias, buffer norm_gain, buffer norm_bias,
                          activation_kind activation, bool accumulate, bool may_be_rough) {
    REQUIRE(valid_width(kind, width) && weights.count > 0);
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
                    .accumulate = accumulate};
    j.tokens = (int)(inputs / width);
    j.has_narrow_sums = HAS_NARROW_SUMS && may_be_rough && j.tokens > TILE;
    j.part_rows = (int)(weights.items[0].bytes / stride);
    j.part_panels = pieces_of(j.part_rows, PANEL);
    j.outputs = j.part_rows * weights.count;
    for (int i = 0; i < weights.count; i++)
        REQUIRE(j.part_rows && weights.items[i].bytes == j.part_rows * stride);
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
    j.scratch_each = round_up(PANEL * stride + width / BLOCK * sizeof(transposed_block), 2 * LINE);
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
    if (kind == Q8_0 && j.tokens <= TILE && j.part_rows >= LANES) {
        pool_run(c->threads, multiply_row_groups, &j, panels);
    } else {
        const int batches = pieces_of(j.tokens, MAX_TOKENS_PER_PIECE);
        j.tokens_per_piece = (int)round_up(pieces_of(j.tokens, batches), TILE);
        pool_run(c->threads, multiply_panel, &j, panels * pieces_of(j.tokens, j.tokens_per_piece));
    }
    return NULL;
}
