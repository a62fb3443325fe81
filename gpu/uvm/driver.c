#include "gpu/uvm/driver.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int real_ioctl(int descriptor, unsigned long number, void *call)
{
    return ioctl(descriptor, number, call);
}

const uvm_machine uvm_real_machine = {"/dev/nvidia-uvm", "/proc/driver/nvidia/gpus", real_ioctl};

static size_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

flashstore_status uvm_driver_open(uvm_driver *self, const uvm_machine *machine)
{
    *self = (uvm_driver){.machine = machine,
                         .descriptor = -1,
                         .has_one_gpu = count_entries(machine->gpus_folder) == 1};
    if (sysconf(_SC_PAGESIZE) != UVM_PAGE_BYTES)
        return FAIL(FLASHSTORE_UNSUPPORTED, "the UVM client needs a kernel with pages of 4 KiB");
    if ((self->descriptor = open(machine->device_path, O_RDWR | O_CLOEXEC)) < 0)
        return fail_errno(errno, "cannot open %s", machine->device_path);
    uvm_initialize_call call = {0};
    return UVM_CALL(self, UVM_INITIALIZE, &call, "start");
}

void uvm_driver_close(uvm_driver *self)
{
    if (self->descriptor >= 0)
        close(self->descriptor);
}

flashstore_status uvm_driver_call(const uvm_driver *self, unsigned long number, void *call,
                                  const uint32_t *status, const char *purpose)
{
    int result;
    do
        result = self->machine->ioctl(self->descriptor, number, call);
    while (result != 0 && errno == EINTR);
    if (result != 0 && (errno == EINVAL || errno == ENOTTY))
        return FAIL(FLASHSTORE_UNSUPPORTED, "the UVM driver cannot %s: it lacks FLASH's patch",
                    purpose);
    if (result != 0)
        return fail_errno(errno, "the UVM driver cannot %s", purpose);
    if (*status == UVM_NOT_PERMITTED)
        return FAIL(FLASHSTORE_IO, "the UVM driver cannot %s: the process lacks CAP_SYS_ADMIN",
                    purpose);
    if (*status == UVM_NOT_SUPPORTED && number == UVM_READ_SEALED)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "the UVM driver cannot %s: confidential mode is off, so add the region "
                    "without FLASHSTORE_UVM_CIPHERTEXT",
                    purpose);
    if (*status != UVM_OK)
        return FAIL(FLASHSTORE_GPU, "the UVM driver cannot %s: NV_STATUS %#x", purpose, *status);
    return FLASHSTORE_OK;
}
