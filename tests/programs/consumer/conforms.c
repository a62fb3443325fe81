/* Checks a storage as a plug-in's author would. */
#include <flashstore/sys/conformance.h>

int main(void)
{
    flashstore_storage storage = {.struct_size = sizeof storage};
    if (flashstore_storage_open("memory://", &storage) != FLASHSTORE_OK)
        return 2;
    bool conforms = flashstore_storage_conforms(&storage, 0, NULL, NULL);
    flashstore_storage_close(&storage);
    return conforms ? 0 : 1;
}
