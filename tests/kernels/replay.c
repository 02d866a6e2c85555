/* Runs the kernel calls that arrive on stdin, so that an emulator can stand in for the extension.
   Every field is 8 bytes. A buffer is its size (-1 for none), then its bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

static void take(void *into, size_t bytes) {
    if (fread(into, 1, bytes, stdin) != bytes) exit(0);
}

static buffer take_buffer(void) {
    int64_t size;
    take(&size, 8);
    if (size < 0) return (buffer){0};
    buffer taken = {.data = calloc(size + 1, 1), .bytes = size};
    take(taken.data, size);
    return taken;
}

static void give(const void *data, int64_t size) {
    fwrite(&size, 8, 1, stdout);
    if (size) fwrite(data, 1, size, stdout);
}

static argument take_argument(char kind) {
    argument taken;
    if (kind == 'r' || kind == 'w') return (argument){.buffer = take_buffer()};
    take(&taken.number, 8);
    if (kind == 'n') return taken;
    buffer_list list = {.count = (int)taken.number};
    list.items = calloc(list.count, sizeof(buffer));
    for (int i = 0; i < list.count; i++) list.items[i] = take_buffer();
    return (argument){.list = list};
}

static void free_argument(char kind, argument taken) {
    if (kind == 'r' || kind == 'w') free(taken.buffer.data);
    if (kind != 'l') return;
    for (int i = 0; i < taken.list.count; i++) free(taken.list.items[i].data);
    free(taken.list.items);
}

static void ignore(call *c) { (void)c; }

int main(void) {
    instruction_set sets[MAX_INSTRUCTION_SETS];
    if (!supported_instruction_sets(sets)) return 1;
    pool *threads = pool_create(3);
    for (;;) {
        buffer name = take_buffer();
        const kernel *k = sets[0].kernels;
        while (strcmp(k->name, name.data)) k++;
        give(k->signature, strlen(k->signature));
        fflush(stdout);
        argument args[MAX_ARGUMENTS];
        for (int i = 0; k->signature[i]; i++) args[i] = take_argument(k->signature[i]);
        const char *problem = k->run(&(call){threads, ignore}, args);
        give(problem, problem ? strlen(problem) : 0);
        for (int i = 0; k->signature[i]; i++) {
            if (k->signature[i] == 'w') give(args[i].buffer.data, args[i].buffer.bytes);
            free_argument(k->signature[i], args[i]);
        }
        free(name.data);
        fflush(stdout);
    }
}
