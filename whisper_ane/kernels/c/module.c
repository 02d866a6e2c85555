/* Python's side of the kernels: turns arguments into buffers and manages the GIL. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "kernels.h"

enum { VIEWS_ON_STACK = 48 };
static const char POOL_NAME[] = "whisper_ane.pool";

typedef struct {
    call base;
    PyThreadState *released;
    Py_buffer *views;
    int held;
} python_call;

static void release_gil(call *c) {
    python_call *self = (python_call *)c;
    if (!self->released) self->released = PyEval_SaveThread();
}

static bool take_buffer(python_call *c, PyObject *object, int flags, buffer *out) {
    *out = (buffer){0};
    if (object == Py_None) return true;
    Py_buffer *view = &c->views[c->held];
    if (!object || PyObject_GetBuffer(object, view, flags) < 0) return false;
    c->held++;
    out->data = view->buf;
    out->bytes = (size_t)view->len;
    return true;
}

/* Lists arrive as tuples, whose length cannot change between counting and reading. */
static bool take_arguments(python_call *c, const char *signature, PyObject *const *objects,
                           argument *args, buffer *items) {
    for (int i = 0; signature[i]; i++) {
        if (signature[i] == 'n') {
            args[i].number = PyFloat_AsDouble(objects[i]);
            if (args[i].number == -1 && PyErr_Occurred()) return false;
        } else if (signature[i] == 'l') {
            args[i].list = (buffer_list){items, (int)PyTuple_Size(objects[i])};
            for (int j = 0; j < args[i].list.count; j++)
                if (!take_buffer(c, PyTuple_GetItem(objects[i], j), PyBUF_SIMPLE, items++))
                    return false;
        } else {
            int flags = signature[i] == 'w' ? PyBUF_WRITABLE : PyBUF_SIMPLE;
            if (!take_buffer(c, objects[i], flags, &args[i].buffer)) return false;
        }
    }
    return true;
}

/* `self` is the capsule of one kernel; its context is the capsule of the pool. */
static PyObject *run_kernel(PyObject *self, PyObject *const *objects, Py_ssize_t count) {
    const kernel *k = PyCapsule_GetPointer(self, NULL);
    if ((size_t)count != strlen(k->signature))
        return PyErr_Format(PyExc_TypeError, "%s takes the arguments %s", k->name, k->signature);
    size_t buffers = (size_t)count;
    for (int i = 0; i < count; i++) {
        Py_ssize_t length = k->signature[i] == 'l' ? PyTuple_Size(objects[i]) : 0;
        if (length < 0) return NULL;
        buffers += (size_t)length;
    }
    argument args[MAX_ARGUMENTS];
    buffer stack_items[VIEWS_ON_STACK], *items = stack_items;
    Py_buffer stack_views[VIEWS_ON_STACK];
    pool *threads = PyCapsule_GetPointer(PyCapsule_GetContext(self), POOL_NAME);
    python_call c = {.base = {threads, release_gil}, .views = stack_views};
    if (buffers > VIEWS_ON_STACK) {
        c.views = PyMem_Malloc(buffers * (sizeof(Py_buffer) + sizeof(buffer)));
        if (!c.views) return PyErr_NoMemory();
        items = (buffer *)(c.views + buffers);
    }
    bool ok = take_arguments(&c, k->signature, objects, args, items);
    const char *problem = ok ? k->run(&c.base, args) : NULL;
    if (c.released) PyEval_RestoreThread(c.released);
    while (c.held) PyBuffer_Release(&c.views[--c.held]);
    if (c.views != stack_views) PyMem_Free(c.views);
    if (problem == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (problem) return PyErr_Format(PyExc_ValueError, "%s needs %s", k->name, problem);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static void free_pool(PyObject *capsule) { pool_destroy(PyCapsule_GetPointer(capsule, POOL_NAME)); }
static void drop_pool(PyObject *capsule) { Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule)); }

static bool add_kernel(PyObject *functions, const kernel *k, PyObject *shared_pool) {
    static PyMethodDef method = {"kernel", (PyCFunction)(void (*)(void))run_kernel, METH_FASTCALL,
                                 NULL};
    PyObject *capsule = PyCapsule_New((void *)k, NULL, drop_pool);
    if (!capsule) return false;
    PyCapsule_SetContext(capsule, Py_NewRef(shared_pool));
    PyObject *function = PyCFunction_NewEx(&method, capsule, NULL);
    bool ok = function && PyDict_SetItemString(functions, k->name, function) == 0;
    Py_XDECREF(function);
    Py_DECREF(capsule);
    return ok;
}

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    int threads;
    if (!PyArg_ParseTuple(arguments, "si", &name, &threads)) return NULL;
    instruction_set sets[MAX_INSTRUCTION_SETS];
    int i = supported_instruction_sets(sets) - 1;
    while (i >= 0 && strcmp(sets[i].name, name)) i--;
    if (i < 0) return PyErr_Format(PyExc_ValueError, "this processor cannot run %s", name);
    pool *p = pool_create(threads);
    if (!p) return PyErr_NoMemory();
    PyObject *shared_pool = PyCapsule_New(p, POOL_NAME, free_pool);
    if (!shared_pool) {
        pool_destroy(p);
        return NULL;
    }
    PyObject *functions = PyDict_New();
    for (const kernel *k = sets[i].kernels; functions && k->name; k++)
        if (!add_kernel(functions, k, shared_pool)) Py_CLEAR(functions);
    Py_DECREF(shared_pool);
    return functions;
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    instruction_set sets[MAX_INSTRUCTION_SETS] = {{0}};
    int count = supported_instruction_sets(sets);
    const char *formats[MAX_INSTRUCTION_SETS + 1] = {"[]", "[s]", "[ss]"};
    return Py_BuildValue(formats[count], sets[0].name, sets[1].name);
}

static PyMethodDef methods[] = {
    {"bind", bind, METH_VARARGS,
     "bind(instruction_set, threads): the kernels by name, on one pool"},
    {"instruction_sets", instruction_sets, METH_NOARGS, "What this processor can run, best first"},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
