#include "process/supervisor/descriptors.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *target;
    const char *what;
} obstacles[] = {{"anon_inode:[io_uring]", "an io_uring"},
                 {"anon_inode:[userfaultfd]", "a userfaultfd"},
                 {"anon_inode:[perf_event]", "a perf event"},
                 {"/dev/infiniband/", "an RDMA device open, as NCCL does across machines"}};

flashstore_status descriptors_check(const process_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        for (size_t kind = 0; kind < sizeof obstacles / sizeof *obstacles; kind++)
            if (tree_has_descriptor(tree->items[i].pid, obstacles[kind].target))
                return FAIL(FLASHSTORE_UNSUPPORTED, "%s cannot be saved while it has %s",
                            tree->items[i].title, obstacles[kind].what);
    return FLASHSTORE_OK;
}

static void end_repair(int socket)
{
    int mode = TCP_REPAIR_OFF;
    if (getsockopt(socket, IPPROTO_TCP, TCP_REPAIR, &mode, &(socklen_t){sizeof mode}) != 0 || !mode)
        return;
    setsockopt(socket, IPPROTO_TCP, TCP_REPAIR, &(int){TCP_REPAIR_OFF}, sizeof mode);
    /* That has cleared this option, without which a closed connection blocks its server's port. */
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof mode);
}

void descriptors_end_repair(pid_t init)
{
    process_tree tree = {0};
    failure_keep(&(kept_failure){0}, tree_list(&tree, init));
    for (size_t i = 0; i < tree.count; i++) {
        DIR *descriptors = tree_open_folder(tree.items[i].pid, "fd");
        if (!descriptors)
            continue;
        int process = (int)syscall(SYS_pidfd_open, tree.items[i].pid, 0);
        for (int number; (number = tree_next_descriptor(descriptors, "socket:")) >= 0;) {
            int socket = (int)syscall(SYS_pidfd_getfd, process, number, 0);
            end_repair(socket);
            close(socket);
        }
        close(process);
        closedir(descriptors);
    }
    process_tree_free(&tree);
}
