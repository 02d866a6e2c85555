/* The power spectra of short frames of audio. Each lane takes a frame of its own.

   A frame has side * side samples, so its Fourier transform is two rounds of small ones: down the
   columns of that square, then across them. */

enum { MAX_SIDE = 20, MAX_FRAME = MAX_SIDE * MAX_SIDE, COLUMNS_AT_ONCE = 4 };

typedef struct {
    float *out;
    const float *samples, *window;
    const int32_t *starts;
    int frames, side, row_length;
    float cosines[MAX_FRAME], sines[MAX_FRAME];
} spectrum_job;

/* Gives [frequency][column]. The samples are real, so the upper frequencies mirror the lower. */
static void transform_columns(vf *real, vf *imaginary, const vf *x, const spectrum_job *j) {
    const int side = j->side, size = side * side;
    for (int f = 0; f <= side / 2; f++)
        for (int column = 0; column < side; column += COLUMNS_AT_ONCE) {
            vf re[COLUMNS_AT_ONCE] = {0}, im[COLUMNS_AT_ONCE] = {0};
            for (int n = column, angle = 0; n < size; n += side) {
                UNROLLED
                for (int i = 0; i < COLUMNS_AT_ONCE; i++) {
                    re[i] = vec_fma(x[n + i], splat(j->cosines[angle]), re[i]);
                    im[i] = vec_fma(x[n + i], splat(j->sines[angle]), im[i]);
                }
                angle += f * side;
                if (angle >= size) angle -= size;
            }
            const int own = f * side + column, mirrored = (side - f) % side * side + column;
            UNROLLED
            for (int i = 0; i < COLUMNS_AT_ONCE; i++) {
                real[mirrored + i] = real[own + i] = re[i];
                imaginary[mirrored + i] = -im[i];
                imaginary[own + i] = im[i];
            }
        }
}

static void transform_frames(const void *job, int piece, int thread) {
    const spectrum_job *j = job;
    (void)thread;
    const int side = j->side, size = side * side, first = piece * LANES;
    const int lanes = min_int(LANES, j->frames - first);
    vf x[MAX_FRAME], real[MAX_FRAME], imaginary[MAX_FRAME];
    for (int lane = 0; lane < LANES; lane++) {
        const float *frame = j->samples + j->starts[first + min_int(lane, lanes - 1)];
        for (int n = 0; n < size; n++) ((float *)x)[n * LANES + lane] = frame[n];
    }
    for (int n = 0; n < size; n++) x[n] *= j->window[n];
    transform_columns(real, imaginary, x, j);
    for (int bin = 0; bin <= size / 2; bin++) {
        const vf *re = real + bin % side * side, *im = imaginary + bin % side * side;
        vf sums[4] = {0};
        for (int column = 0, angle = 0; column < side; column++) {
            const vf cosine = splat(j->cosines[angle]), sine = splat(j->sines[angle]);
            sums[0] = vec_fma(re[column], cosine, sums[0]);
            sums[1] = vec_fma(im[column], sine, sums[1]);
            sums[2] = vec_fma(re[column], sine, sums[2]);
            sums[3] = vec_fma(im[column], cosine, sums[3]);
            angle += bin;
            if (angle >= size) angle -= size;
        }
        const vf a = sums[0] - sums[1], b = sums[2] + sums[3];
        x[bin] = vec_fma(a, a, b * b);
    }
    for (int lane = 0; lane < lanes; lane++) {
        float *row = j->out + (size_t)(first + lane) * j->row_length;
        for (int bin = 0; bin <= size / 2; bin++) row[bin] = ((float *)x)[bin * LANES + lane];
    }
}

/* Fills the first columns of `out`, which has a row for each of the frames' `starts`. */
static const char *power_spectra(call *c, buffer out, buffer samples, buffer starts,
                                 buffer window) {
    const int size = (int)COUNT(window, float), frames = (int)COUNT(starts, int32_t);
    const int side = (int)sqrtf((float)size);
    REQUIRE(side > 0 && side * side == size && side <= MAX_SIDE && side % COLUMNS_AT_ONCE == 0);
    REQUIRE(frames > 0 && COUNT(out, float) / frames > (size_t)size / 2);
    spectrum_job j = {.out = out.data,
                      .samples = samples.data,
                      .window = window.data,
                      .starts = starts.data,
                      .frames = frames,
                      .side = side,
                      .row_length = (int)(COUNT(out, float) / frames)};
    for (int i = 0; i < frames; i++)
        REQUIRE(j.starts[i] >= 0 && (size_t)j.starts[i] + size <= COUNT(samples, float));
    for (int n = 0; n < size; n++) {
        j.cosines[n] = (float)cos(2 * M_PI * n / size);
        j.sines[n] = (float)sin(2 * M_PI * n / size);
    }
    pool_run(c->threads, transform_frames, &j, pieces_of(frames, LANES));
    return NULL;
}
