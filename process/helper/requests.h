/* Making a ptrace() call that another process has asked for. For x86-64. */
#ifndef PROCESS_HELPER_REQUESTS_H
#define PROCESS_HELPER_REQUESTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Older headers lack this one. */
#define REQUEST_GET_RSEQ 0x420f

typedef struct ptrace_request {
    pid_t caller; /* in whose memory its pointers are */
    long kind;
    pid_t thread;
    uint64_t address;
    uint64_t data;
} ptrace_request;

/* Returns what the system call does, or minus an errno. It knows the kinds that a dump uses. */
long request_forward(const ptrace_request *request);

bool caller_write(pid_t caller, uint64_t address, const void *bytes, size_t size);

#endif
