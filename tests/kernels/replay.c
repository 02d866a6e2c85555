/* Runs the kernel calls that arrive on stdin, so that an emulator can stand in for the extension.
   Every field is 8 bytes. A buffer is its size (-1 for none), then its bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

static void take(void *into, size_t bytes) {
    if (fread(into, 1, bytes, stdin) != bytes) exit(0);
}

static argument take_buffer(void) {
    int64_t size;
    take(&size, 8);
    if (size < 0) return (argument){0};
    argument buffer = {.data = calloc(size + 1, 1), .bytes = size};
    take(buffer.data, size);
    return buffer;
}

static void give(const void *data, int64_t size) {
    fwrite(&size, 8, 1, stdout);
    if (size) fwrite(data, 1, size, stdout);
}

static void ignore(call *c) { (void)c; }

int main(void) {
    instruction_set sets[MAX_INSTRUCTION_SETS];
    if (!supported_instruction_sets(sets)) return 1;
    pool *threads = pool_create(3);
    for (;;) {
        argument name = take_buffer(), args[MAX_ARGUMENTS] = {{0}};
        const kernel *k = sets[0].kernels;
        while (strcmp(k->name, name.data)) k++;
        give(k->signature, strlen(k->signature));
        fflush(stdout);
        for (int i = 0; k->signature[i]; i++) {
            if (strchr("rw", k->signature[i])) args[i] = take_buffer();
            else take(&args[i].number, 8);
            if (k->signature[i] != 'l') continue;
            args[i].count = (int)args[i].number;
            args[i].items = calloc(args[i].count, sizeof(argument));
            for (int j = 0; j < args[i].count; j++) args[i].items[j] = take_buffer();
        }
        const char *problem = k->run(&(call){threads, args, ignore});
        give(problem, problem ? strlen(problem) : 0);
        for (int i = 0; k->signature[i]; i++) {
            if (k->signature[i] == 'w') give(args[i].data, args[i].bytes);
            for (int j = 0; j < args[i].count; j++) free(args[i].items[j].data);
            free(args[i].items);
            free(args[i].data);
        }
        free(name.data);
        fflush(stdout);
    }
}
