/* Compiles PTX through the nvPTXCompiler API, which the warpsmith executable exports.
 *
 *     cc compile_in_process.c "$(command -v warpsmith)" -o compile_in_process
 *     ./compile_in_process --gpu-name=sm_90 --verbose < kernel.ptx > kernel.cubin
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

/* Programs that have NVIDIA's nvPTXCompiler.h can include that instead. */
typedef struct nvPTXCompiler* Handle;
int nvPTXCompilerCreate(Handle*, size_t, const char*);
int nvPTXCompilerCompile(Handle, int, char**);
int nvPTXCompilerDestroy(Handle*);
int nvPTXCompilerGetCompiledProgramSize(Handle, size_t*), nvPTXCompilerGetCompiledProgram(Handle, char*);
int nvPTXCompilerGetErrorLogSize(Handle, size_t*), nvPTXCompilerGetErrorLog(Handle, char*);
int nvPTXCompilerGetInfoLogSize(Handle, size_t*), nvPTXCompilerGetInfoLog(Handle, char*);

static char* fetch(Handle compiler, int (*measure)(Handle, size_t*), int (*get)(Handle, char*), size_t* size) {
    if (measure(compiler, size) != 0) exit(1);
    char* bytes = calloc(*size + 1, 1);
    if (get(compiler, bytes) != 0) exit(1);
    return bytes;
}

int main(int argc, char** argv) {
    char* ptx = NULL;
    size_t size = 0;
    const ssize_t length = getdelim(&ptx, &size, 0, stdin);
    Handle compiler;
    if (length < 0 || nvPTXCompilerCreate(&compiler, length, ptx) != 0) return 1;

    const int status = nvPTXCompilerCompile(compiler, argc - 1, argv + 1);
    fputs(fetch(compiler, nvPTXCompilerGetInfoLogSize, nvPTXCompilerGetInfoLog, &size), stderr);
    fputs(fetch(compiler, nvPTXCompilerGetErrorLogSize, nvPTXCompilerGetErrorLog, &size), stderr);
    if (status != 0) return status;

    const char* cubin = fetch(compiler, nvPTXCompilerGetCompiledProgramSize, nvPTXCompilerGetCompiledProgram, &size);
    fwrite(cubin, 1, size, stdout);
    return nvPTXCompilerDestroy(&compiler);
}
