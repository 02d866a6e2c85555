/* Chooses next tokens: screen the vocabulary, apply the masks, score a shortlist exactly.
   Tokens off the shortlist keep their estimates, which then only add to the softmax's total. */

enum { BANNED_RANGES = 4, MAX_CHOICES = 65 };
enum { SPARE_CHOICES = 3 };  /* more than were asked for, as the best estimates may be too high */
enum { ROWS_AHEAD = 6 };     /* of the shortlist, so that their weights have time to arrive */
#define SHORTLIST_DEPTH 4.5f /* logits below the best */
#define SHORTLIST_SIGMAS 3.f /* standard deviations of a token's estimate */

typedef struct {
    screen_job screen;
    const float *x, *draws;
    const int32_t *suppressed, *banned;
    size_t suppressed_count;
    int timestamps_begin, timestamps_end, count;
    float temperature;
    int32_t *tokens, *shortlists;
    float *logprobs;
} choose_job;

static void ban(float *logits, int begin, int end) {
    for (; begin + LANES <= end; begin += LANES) store(logits + begin, splat(-INFINITY));
    for (; begin < end; begin++) logits[begin] = -INFINITY;
}

static void top_k(int32_t *tokens, float *values, int count, const float *logits, int padded) {
    for (int i = 0; i < count; i++) {
        tokens[i] = 0;
        values[i] = -INFINITY;
    }
    for (int start = 0; start < padded; start += PANEL) {
        vf peak = load(logits + start);
        UNROLLED
        for (int i = LANES; i < PANEL; i += LANES) peak = vec_max(peak, load(logits + start + i));
        if (!lanes_above(peak, splat(values[count - 1]))) continue;
        for (int token = start; token < start + PANEL; token++) {
            if (!(logits[token] > values[count - 1])) continue;
            int i = count - 1;
            for (; i > 0 && logits[token] > values[i - 1]; i--) {
                tokens[i] = tokens[i - 1];
                values[i] = values[i - 1];
            }
            tokens[i] = token;
            values[i] = logits[token];
        }
    }
}

static float sum_exp(const float *logits, int n, float best, float inverse_temperature) {
    vf sum = splat(0);
    int i = 0;
    for (; i + LANES <= n; i += LANES)
        sum += vec_exp2((load(logits + i) - best) * (inverse_temperature * LOG2_E), true);
    float total = sum_of(sum);
    for (; i < n; i++) total += expf((logits[i] - best) * inverse_temperature);
    return total;
}

static float exact_logit(const vocabulary *v, int token, const float *x) {
    const uint8_t *row = v->weights + token * row_bytes(v->kind, v->width);
    vf total = splat(0);
    for (int block = 0; block < v->width; block += BLOCK) {
        const uint8_t *w = row + block / BLOCK * Q8_BYTES;
        vf sum = splat(0);
        if (v->kind == Q8_0) {
            UNROLLED
            for (int i = 0; i < BLOCK; i += LANES)
                sum = vec_fma(to_float(load_bytes(w + 2 + i)), load(x + block + i), sum);
            total = vec_fma(sum, splat_half(w), total);
        } else {
            for (int i = block; i < block + BLOCK; i += LANES)
                sum = vec_fma(load_floats(row, v->kind, i), load(x + i), sum);
            total += sum;
        }
    }
    return sum_of(total);
}

/* A logit that all the wanted tokens reach, and all that weigh much in the softmax. */
static float shortlist_limit(const choose_job *j, const float *logits, const float *x) {
    int32_t tokens[2 * MAX_CHOICES + SPARE_CHOICES], order[MAX_CHOICES];
    float values[2 * MAX_CHOICES + SPARE_CHOICES + PANEL], best[MAX_CHOICES];
    const int count = 2 * j->count + SPARE_CHOICES, padded = (int)round_up(count, PANEL);
    top_k(tokens, values, count, logits, j->screen.v.padded);
    for (int i = 0; i < count && values[i] > -INFINITY; i++)
        values[i] = exact_logit(&j->screen.v, tokens[i], x);
    ban(values, count, padded);
    top_k(order, best, j->count, values, padded);
    return fminf(best[0] - SHORTLIST_DEPTH, best[j->count - 1]);
}

/* Replaces the estimates of the tokens that could be among the best with exact logits. */
static void rescore(const choose_job *j, int row, float *logits, int32_t *shortlist) {
    const vocabulary *v = &j->screen.v;
    const float *x = j->x + (size_t)row * v->width, noise = j->screen.inputs[row].noise;
    const vf limit = splat(shortlist_limit(j, logits, x));
    int count = 0;
    for (int start = 0; start < v->padded; start += PANEL) {
        uint32_t above = 0;
        UNROLLED
        for (int i = 0; i < PANEL; i += LANES) {
            const vf deviation = load(v->errors + start + i) * noise;
            const vf estimate = load(logits + start + i) + estimate_offset(deviation);
            above |= lanes_above(vec_fma(deviation, splat(SHORTLIST_SIGMAS), estimate), limit) << i;
        }
        for (; above; above &= above - 1) shortlist[count++] = start + __builtin_ctz(above);
    }
    const size_t stride = row_bytes(v->kind, v->width);
    for (int i = -ROWS_AHEAD; i < count; i++) {
        if (i + ROWS_AHEAD < count)
            prefetch(v->weights, shortlist[i + ROWS_AHEAD] * stride, stride + LINE - 1);
        if (i >= 0) logits[shortlist[i]] = exact_logit(v, shortlist[i], x);
    }
}

/* Whisper's rule: when the timestamps together outweigh the best other token, one of them is next.
 */
static bool prefer_timestamps(const choose_job *j, float *logits) {
    const int begin = j->timestamps_begin, end = j->timestamps_end, padded = j->screen.v.padded;
    const float best = array_max(logits + begin, end - begin);
    if (best == -INFINITY) return false;
    const float other = fmaxf(array_max(logits, begin), array_max(logits + end, padded - end));
    if (best + logf(sum_exp(logits + begin, end - begin, best, 1)) <= other) return false;
    ban(logits, 0, begin);
    ban(logits, end, padded);
    return true;
}

static int sample(const float *logits, int padded, int best, float temperature, float draw) {
    const float top = logits[best], inverse_temperature = 1 / temperature;
    double left = (double)draw * sum_exp(logits, padded, top, inverse_temperature);
    for (int start = 0; start < padded; start += PANEL) {
        float here = sum_exp(logits + start, PANEL, top, inverse_temperature);
        if (left >= here) {
            left -= here;
            continue;
        }
        for (int token = start; token < start + PANEL; token++) {
            left -= expf((logits[token] - top) * inverse_temperature);
            if (left < 0) return token;
        }
    }
    return best;
}

static void choose_row(const void *job, int row, int thread) {
    const choose_job *j = job;
    const vocabulary *v = &j->screen.v;
    float *logits = j->screen.logits + (size_t)row * v->padded,
          *logprobs = j->logprobs + row * j->count;
    int32_t *tokens = j->tokens + row * j->count;
    const int32_t *banned = j->banned + row * 2 * BANNED_RANGES;
    ban(logits, v->tokens, v->padded);
    for (size_t i = 0; i < j->suppressed_count; i++) logits[j->suppressed[i]] = -INFINITY;
    for (int i = 0; i < BANNED_RANGES; i++) ban(logits, banned[2 * i], banned[2 * i + 1]);
    int32_t *shortlist = j->shortlists + (size_t)thread * v->padded;
    rescore(j, row, logits, shortlist);
    /* Banning the text can bring tokens into the best few that were only estimated. */
    if (prefer_timestamps(j, logits)) rescore(j, row, logits, shortlist);
    top_k(tokens, logprobs, j->count, logits, v->padded);
    if (logprobs[0] == -INFINITY) return;
    const float log_total = logprobs[0] + logf(sum_exp(logits, v->padded, logprobs[0], 1));
    if (j->temperature > 0) {
        tokens[0] = sample(logits, v->padded, tokens[0], j->temperature, j->draws[row]);
        logprobs[0] = exact_logit(v, tokens[0], j->x + (size_t)row * v->width);
    }
    for (int i = 0; i < j->count; i++) logprobs[i] -= log_total;
}

/* Writes each row of x's best tokens and their log-probabilities. `banned` has BANNED_RANGES pairs
   of begin and end per row. With a temperature, each row's first token is instead sampled with its
   number in `draws`. */
static const char *choose(call *c, vocabulary_buffers given, buffer tokens, buffer logprobs,
                          buffer x, buffer suppressed, buffer banned, int timestamps_begin,
                          int timestamps_end, float temperature, buffer draws) {
    choose_job j = {.tokens = tokens.data,
                    .logprobs = logprobs.data,
                    .x = x.data,
                    .suppressed = suppressed.data,
                    .suppressed_count = COUNT(suppressed, int32_t),
                    .banned = banned.data,
                    .timestamps_begin = timestamps_begin,
                    .timestamps_end = timestamps_end,
                    .temperature = temperature,
                    .draws = draws.data};
    const char *problem = read_vocabulary(&j.screen.v, given);
    if (problem) return problem;
    const vocabulary *v = &j.screen.v;
    const size_t rows = COUNT(x, float) / v->width;
    REQUIRE(rows > 0 && COUNT(banned, int32_t) == rows * 2 * BANNED_RANGES &&
            tokens.bytes == logprobs.bytes);
    j.screen.rows = (int)rows;
    j.count = (int)(COUNT(tokens, int32_t) / rows);
    REQUIRE(j.count > 0 && j.count <= MAX_CHOICES &&
            (temperature <= 0 || COUNT(draws, float) == rows));
    REQUIRE(0 <= timestamps_begin && timestamps_begin <= timestamps_end &&
            timestamps_end <= v->tokens);
    for (size_t i = 0; i < j.suppressed_count; i++)
        REQUIRE(j.suppressed[i] >= 0 && j.suppressed[i] < v->tokens);
    for (size_t i = 0; i < COUNT(banned, int32_t); i++)
        REQUIRE(j.banned[i] >= 0 && j.banned[i] <= v->tokens);

    const size_t threads = pool_threads(c->threads), table_bytes = v->width / 4 * TABLE_BYTES;
    j.screen.logits = scratch_memory(((rows + threads) * v->padded + v->width) * sizeof(float) +
                                     rows * (table_bytes + sizeof(screen_input)));
    if (!j.screen.logits) return OUT_OF_MEMORY;
    float *scaled = j.screen.logits + rows * v->padded;
    j.shortlists = (int32_t *)(scaled + v->width);
    j.screen.tables = (uint8_t *)(j.shortlists + threads * v->padded);
    j.screen.inputs = (screen_input *)(j.screen.tables + rows * table_bytes);
    for (size_t row = 0; row < rows; row++)
        prepare_screen(&j.screen, (int)row, j.x + row * v->width, scaled);
    expect_work(c, (double)rows * v->tokens * v->width / 2);
    pool_run(c->threads, screen_groups, &j.screen, pieces_of(v->padded / GROUP, GROUPS_PER_PIECE));
    pool_run(c->threads, choose_row, &j, (int)rows);
    return NULL;
}
