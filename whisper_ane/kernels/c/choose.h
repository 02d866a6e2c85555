/* Chooses next tokens: screen the vocabulary, apply the masks, score a shortlist exactly.
   Tokens off the shortlist keep their estimates, which then only add to the softmax's total. */

enum { BANNED_RANGES = 4, MAX_CHOICES = 65 };
#define SHORTLIST_DEPTH 5.f  /* logits below the best */
#define SHORTLIST_SIGMAS 3.f /* standard deviations of a token's estimate */

typedef struct {
    screen_job screen;
    const float *x, *draws;
    const int32_t *suppressed, *banned;
    size_t suppressed_count;
    int timestamps_begin, timestamps_end, count;
    float temperature;
    int32_t *tokens;
    float *logprobs, *scratch;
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
        if (!any_above(peak, splat(values[count - 1]))) continue;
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
        sum += vec_exp((load(logits + i) - best) * inverse_temperature);
    float total = sum_of(sum);
    for (; i < n; i++) total += expf((logits[i] - best) * inverse_temperature);
    return total;
}

static float exact_logit(const vocabulary *v, int token, const float *x, float *scratch) {
    widen_row(scratch, v->weights + token * row_bytes(v->kind, v->width), v->kind, v->width);
    return dot(scratch, x, v->width);
}

/* Replaces the estimates of the tokens that could be among the best with exact logits. */
static void rescore(const choose_job *j, int row, float *logits, float *scratch) {
    const vocabulary *v = &j->screen.v;
    const float *x = j->x + (size_t)row * v->width,
                error_bound = SHORTLIST_SIGMAS * j->screen.inputs[row].noise;
    const size_t stride = row_bytes(v->kind, v->width);
    int32_t tokens[MAX_CHOICES];
    float values[MAX_CHOICES];
    top_k(tokens, values, j->count, logits, v->padded);
    /* The best estimates may themselves be too high. */
    for (int i = 0; i < j->count; i++)
        values[i] = fminf(values[i], exact_logit(v, tokens[i], x, scratch));
    float limit = values[0] - SHORTLIST_DEPTH;
    for (int i = 1; i < j->count; i++) limit = fminf(limit, values[i]);
    /* A token is scored once the next one is found, so that its weights have time to arrive. */
    int waiting = -1;
    for (int start = 0; start < v->padded; start += LANES) {
        vf upper_bounds = vec_fma(load(v->steps + start), splat(error_bound), load(logits + start));
        if (!any_above(upper_bounds, splat(limit))) continue;
        for (int i = 0; i < LANES; i++) {
            if (!(upper_bounds[i] > limit)) continue;
            prefetch(v->weights, (start + i) * stride, stride);
            if (waiting >= 0) logits[waiting] = exact_logit(v, waiting, x, scratch);
            waiting = start + i;
        }
    }
    if (waiting >= 0) logits[waiting] = exact_logit(v, waiting, x, scratch);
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
    float *scratch = j->scratch + (size_t)thread * v->width;
    rescore(j, row, logits, scratch);
    /* Banning the text can bring tokens into the best few that were only estimated. */
    if (prefer_timestamps(j, logits) && j->count > 1) rescore(j, row, logits, scratch);
    top_k(tokens, logprobs, j->count, logits, v->padded);
    if (logprobs[0] == -INFINITY) return;
    const float log_total = logprobs[0] + logf(sum_exp(logits, v->padded, logprobs[0], 1));
    if (j->temperature > 0) {
        tokens[0] = sample(logits, v->padded, tokens[0], j->temperature, j->draws[row]);
        logprobs[0] = logits[tokens[0]];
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

    size_t floats = rows * v->padded + (size_t)pool_threads(c->threads) * v->width;
    j.screen.logits =
        scratch_memory(floats * sizeof(float) + rows * (v->width + sizeof(screen_input)));
    if (!j.screen.logits) return OUT_OF_MEMORY;
    j.scratch = j.screen.logits + rows * v->padded;
    j.screen.bytes = (int8_t *)(j.screen.logits + floats);
    j.screen.inputs = (screen_input *)(j.screen.bytes + rows * v->width);
    for (size_t row = 0; row < rows; row++)
        prepare_screen(&j.screen, (int)row, j.x + row * v->width, j.scratch);
    expect_work(c, (double)rows * v->tokens * v->width);
    pool_run(c->threads, screen_panels, &j.screen, pieces_of(v->padded, PANELS_PER_PIECE * PANEL));
    pool_run(c->threads, choose_row, &j, (int)rows);
    return NULL;
}
